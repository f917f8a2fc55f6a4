//! Reads the memory operations of straight-line kernels from assembly text, and what is complete at each.
//!
//! It goes by the mnemonics alone and uses none of Wavesmith's tables, so that it cannot share their errors.

use anyhow::{Context, ensure};

/// A description of each kernel of `output` whose sequence is weaker than in `input`.
pub(super) fn find_changes(input: &str, output: &str) -> anyhow::Result<Vec<String>> {
    let [expected, actual] = [read_kernels(input)?, read_kernels(output)?];
    ensure!(expected.len() == actual.len(), "expected {} kernels, found {}", expected.len(), actual.len());
    let pairs = expected.iter().zip(&actual);
    Ok(pairs
        .filter_map(|((name, expected), (_, actual))| {
            Some(format!("{name}: {}", describe_change(expected, actual)?))
        })
        .collect())
}

fn describe_change(expected: &[Operation], actual: &[Operation]) -> Option<String> {
    let changed = expected.iter().zip(actual).find_map(|(expected, actual)| {
        if expected.text != actual.text {
            return Some(format!("expected `{}`, found `{}`", expected.text, actual.text));
        }
        let missing = (expected.completed & !actual.completed) | (expected.translated & !actual.translated);
        (missing != 0)
            .then(|| format!("`{}` no longer waits for operation {}", actual.text, missing.trailing_zeros()))
    });
    changed.or_else(|| {
        (expected.len() != actual.len())
            .then(|| format!("expected {} operations, found {}", expected.len(), actual.len()))
    })
}

struct Operation {
    /// The mnemonic and the modifiers.
    text: String,
    counters: Vec<&'static str>,
    /// A bit for each earlier operation that is complete when this one issues, and for each that is translated.
    completed: u64,
    translated: u64,
}

fn read_kernels(text: &str) -> anyhow::Result<Vec<(&str, Vec<Operation>)>> {
    let is_gfx9 = text.contains("amdhsa--gfx9");
    let mut kernels = Vec::new();
    for function in text.split(".type\t").skip(1).filter(|function| function.contains("s_endpgm")) {
        let name = function.split(',').next().unwrap_or_default();
        let lines = function.lines().take_while(|line| !line.contains(".section"));
        let instructions = lines.map(|line| line.split(';').next().unwrap_or_default().trim());
        kernels.push((name, read_operations(instructions, is_gfx9).with_context(|| format!("in {name}"))?));
    }
    Ok(kernels)
}

fn read_operations<'a>(
    instructions: impl Iterator<Item = &'a str>,
    is_gfx9: bool,
) -> anyhow::Result<Vec<Operation>> {
    let mut operations: Vec<Operation> = Vec::new();
    // For each counter, the operations that its waits have covered.
    let mut covered = std::collections::BTreeMap::<&str, u64>::new();
    for instruction in instructions {
        for (counter, count) in read_wait(instruction)? {
            let counted =
                (0..operations.len()).rev().filter(|&index| operations[index].counters.contains(&counter));
            *covered.entry(counter).or_default() |=
                counted.skip(count).fold(0, |mask, index| mask | 1 << index);
        }
        let counters = list_counters(instruction, is_gfx9);
        if counters.is_empty() && !instruction.starts_with("buffer_inv") {
            continue;
        }
        let is_covered =
            |counter: &str, index: usize| covered.get(counter).is_some_and(|mask| mask >> index & 1 != 0);
        let is_complete = |&index: &usize| {
            operations[index].counters.iter().all(|&counter| counter == "xcnt" || is_covered(counter, index))
        };
        let completed = (0..operations.len()).filter(is_complete).fold(0, |mask, index| mask | 1 << index);
        let translated = completed | covered.get("xcnt").copied().unwrap_or(0);
        let is_register = |token: &str| {
            token.starts_with(['v', 's', 'a'])
                && token[1..].starts_with(|next: char| next == '[' || next.is_ascii_digit())
        };
        let text =
            instruction.split_whitespace().filter(|token| !is_register(token)).collect::<Vec<_>>().join(" ");
        operations.push(Operation { text, counters, completed, translated });
    }
    ensure!(operations.len() >= 2, "expected memory operations, found {}", operations.len());
    Ok(operations)
}

/// The counters that a vector memory or LDS instruction increments.
fn list_counters(instruction: &str, is_gfx9: bool) -> Vec<&'static str> {
    let mnemonic = instruction.split(' ').next().unwrap_or_default();
    let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| mnemonic.starts_with(prefix));
    let mut counters = Vec::new();
    if has_prefix(&["ds_", "flat_"]) {
        counters.push(if is_gfx9 { "lgkmcnt" } else { "dscnt" });
    }
    // LLVM counts `buffer_inv` on no counter: it only has to stay in sequence.
    if has_prefix(&["global_", "flat_", "scratch_", "buffer_"]) && mnemonic != "buffer_inv" {
        let has_result =
            mnemonic.contains("_load") || mnemonic == "global_inv" || instruction.contains("_RETURN");
        counters.push(if is_gfx9 {
            "vmcnt"
        } else if has_result {
            "loadcnt"
        } else {
            "storecnt"
        });
        counters.extend((!has_prefix(&["global_inv", "global_wb"])).then_some("xcnt"));
    }
    counters
}

/// Each counter that the instruction waits on, with its count.
fn read_wait(instruction: &str) -> anyhow::Result<Vec<(&str, usize)>> {
    let Some((mnemonic, operands)) = instruction.split_once(' ') else { return Ok(Vec::new()) };
    if mnemonic == "s_waitcnt" {
        let fields = operands.split_whitespace().filter_map(|field| field.strip_suffix(')')?.split_once('('));
        return fields.map(|(counter, count)| Ok((counter, count.parse()?))).collect();
    }
    let Some(counters) = mnemonic.strip_prefix("s_wait_").filter(|counters| counters.ends_with("cnt")) else {
        return Ok(Vec::new());
    };
    // The last counter is in the low byte.
    let immediate = usize::from_str_radix(operands.trim_start_matches("0x"), 16)?;
    Ok(counters.rsplit('_').zip([immediate & 0xff, immediate >> 8]).collect())
}

#[cfg(test)]
mod tests {
    use super::find_changes;

    #[test]
    fn reports_a_reordering_and_a_weaker_wait() {
        let build_kernel = |body: &str| format!("amdhsa--gfx942\n.type\tk,@function\n{body}s_endpgm\n");
        let (flag, wait, data) =
            ("ds_read_b32 v1, v0\n", "s_waitcnt lgkmcnt(0)\n", "global_load_dword v2, v0, s[0:1]\n");
        let input = build_kernel(&[flag, wait, data].concat());
        let compare = |lines: [&str; 3]| find_changes(&input, &build_kernel(&lines.concat())).unwrap();
        assert!(compare([&flag.replace("v1", "v7"), wait, data]).is_empty());
        assert_eq!(compare([flag, data, wait]), ["k: `global_load_dword` no longer waits for operation 0"]);
        assert_eq!(compare([data, flag, wait]), ["k: expected `ds_read_b32`, found `global_load_dword`"]);
    }
}
