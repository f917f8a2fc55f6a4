//! Inserts the waits and nops that the checker reports as missing, and nothing else.

use std::collections::BTreeMap;

use wavesmith_check::{Boundaries, Finding, Fix, check_function};
use wavesmith_ir::{Function, Module};
use wavesmith_isa::{Instruction, Wait};

/// Bounds the fixed-point iteration: inserted padding can expose a warning, or require a wait itself.
const MAX_ROUNDS: usize = 8;

/// Fixes the functions that `selects` accepts, and returns the number of inserted instructions.
pub fn fix(module: &mut Module, selects: impl Fn(&Function) -> bool) -> usize {
    fix_except(module, selects, &[])
}

/// [`fix`], ignoring the findings of the `allowed` rules.
pub fn fix_except(module: &mut Module, selects: impl Fn(&Function) -> bool, allowed: &[&str]) -> usize {
    let mut added = 0;
    let boundaries = Boundaries::new(module);
    let mut functions = module.functions.clone();
    let mut changeable: Vec<Option<&mut Function>> = (functions.iter_mut().enumerate())
        .map(|(index, function)| {
            (selects(function) && boundaries.get(index).fixed_layout.is_none()).then_some(function)
        })
        .collect();
    for function in changeable.iter_mut().flatten() {
        for _ in 0..MAX_ROUNDS {
            let insertions = find_insertions(function, allowed);
            match apply_insertions(function, &insertions) {
                0 => break,
                count => added += count,
            }
        }
    }
    added += fix_traces(module, &boundaries, &mut changeable, allowed);
    module.functions = functions;
    added
}

/// Adds the waits and nops that are missing across shared code, and returns their count. `functions` is parallel to
/// the module's, and has the current version of each that may change.
pub(crate) fn fix_traces(
    module: &Module,
    boundaries: &Boundaries,
    functions: &mut [Option<&mut Function>],
    allowed: &[&str],
) -> usize {
    let mut added = 0;
    for root in 0..functions.len() {
        for _ in 0..MAX_ROUNDS {
            let get_function = |index: usize| functions[index].as_deref().unwrap_or(&module.functions[index]);
            let Some(trace) = boundaries.build_traces(module, root, get_function).pop() else { break };
            let mut insertions = BTreeMap::<usize, Vec<_>>::new();
            for (position, instruction) in find_insertions(&trace.function, allowed) {
                if let Some((index, position)) = trace.get_origin(position) {
                    insertions.entry(index).or_default().push((position, instruction));
                }
            }
            let insert = |(index, insertions): (usize, Vec<_>)| {
                Some(apply_insertions(functions[index].as_mut()?, &insertions))
            };
            match insertions.into_iter().filter_map(insert).sum::<usize>() {
                0 => break,
                count => added += count,
            }
        }
    }
    added
}

/// Returns the count of inserted instructions, which is 0 if they would move the preload entry.
fn apply_insertions(function: &mut Function, insertions: &[(usize, Instruction)]) -> usize {
    if insertions.is_empty() {
        return 0;
    }
    let fixed = wavesmith_passes::insert_sync_insts(function, insertions);
    if fixed.misses_preload_entry() {
        return 0;
    }
    *function = fixed;
    insertions.len()
}

/// Waits are inserted before nops are counted, since each wait is also a wait state.
fn find_insertions(function: &Function, allowed: &[&str]) -> Vec<(usize, Instruction)> {
    let mut findings = check_function(function);
    findings.retain(|finding| !allowed.contains(&finding.rule));
    let mut fixes = merge_waits(&findings);
    if fixes.is_empty() {
        fixes.extend(findings.iter().map(|finding| (finding.position, finding.fix)));
    }
    let mut insertions = Vec::new();
    for (position, fix) in fixes {
        fix.for_each_instruction(function.target.arch, |instruction| {
            insertions.push((position, instruction))
        });
    }
    insertions
}

/// One wait for each position that needs any.
fn merge_waits(findings: &[Finding]) -> Vec<(usize, Fix)> {
    let mut waits = BTreeMap::<usize, Wait>::new();
    for finding in findings {
        let (position, wait) = match finding.fix {
            Fix::Wait(wait) => (finding.position, wait),
            Fix::WaitAfter(wait) => (finding.position + 1, wait),
            _ => continue,
        };
        waits.entry(position).and_modify(|known| *known = known.merge(wait)).or_insert(wait);
    }
    waits.into_iter().map(|(position, wait)| (position, Fix::Wait(wait))).collect()
}
