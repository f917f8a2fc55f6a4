//! Rewrites a compiler's listing with virtual registers in place of all that it allocated.

use wavesmith_ir::{Exit, Flow, Function, FunctionKind, Inst, Module, UnitSet};
use wavesmith_isa::{Control, SyncKind, Traits, Unit};

/// How the virtual registers are spelled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    /// `%v12`, whose number the allocator may fall back on.
    Numbered,
    /// `%v_r[12]`, which tells it nothing.
    Named,
}

/// A call takes the stack pointer and its return address in these.
const CALL_REGISTERS: [&str; 2] = ["s32", "s[30:31]"];

/// Callable functions keep their registers, as do kernels that index them or jump to computed addresses.
pub(crate) fn is_renamed(function: &Function) -> bool {
    let flow = Flow::new(function);
    function.resources.is_some()
        && !function.code.iter().any(|inst| inst.is(Traits::OPAQUE))
        && function.block_ids().all(|block| matches!(flow.exit(block), Exit::Local | Exit::End | Exit::Call))
}

pub(crate) fn calls(function: &Function) -> bool {
    function.code.iter().any(is_call)
}

fn is_call(inst: &Inst) -> bool {
    matches!(inst.opcode.control(), Control::Call | Control::IndirectCall)
}

/// Before a call, the VGPRs that were written since the last one and that a callee could read are copied to their
/// fixed places. After it, the result is copied back.
pub(crate) fn with_virtual_registers(module: &Module, naming: Naming) -> String {
    let mut lines: Vec<String> =
        String::from_utf8_lossy(module.source.main()).lines().map(str::to_owned).collect();
    let arguments = argument_registers(module);
    for function in module.functions.iter().filter(|function| is_renamed(function)) {
        // What comes before a second entry only loads the arguments that could have been preloaded.
        let entry = function.preload_entry().map_or(0, |block| function.block(block).start);
        let kept = if calls(function) { &CALL_REGISTERS[..] } else { &[] };
        let rename = |line: &str| renamed(line, naming, kept);
        let copy =
            |mnemonic: &str, unit: Unit| format!("\t{mnemonic} {}, {unit}\n", rename(&unit.to_string()));
        let mut copies = copy("v_mov_b32", Unit::FIRST_VGPR);
        let entry_sgprs = 0..function.resources.map_or(0, |resources| resources.entry_sgprs);
        copies.extend(entry_sgprs.map(|number| copy("s_mov_b32", Unit(number))));
        let mut written = UnitSet::default();
        for inst in &function.code[entry as usize..] {
            let Some(source) = inst.origin.source() else { continue };
            let line = &mut lines[module.file_and_line(source).1 as usize - 1];
            let mut text = if inst.opcode.sync_kind() == Some(SyncKind::SetBanks) {
                String::new()
            } else {
                rename(line)
            };
            if is_call(inst) {
                let passed = std::mem::take(&mut written);
                let passed = passed.iter().filter(|&unit| arguments.contains(unit));
                copies.extend(
                    passed.map(|unit| format!("\tv_mov_b32 {unit}, {}\n", rename(&unit.to_string()))),
                );
                text = text + "\n" + &copy("v_mov_b32", Unit::FIRST_VGPR);
            }
            inst.for_each_access(function.target, |access| {
                if access.mode.writes() {
                    written.insert(access.units);
                }
            });
            *line = std::mem::take(&mut copies) + &text;
        }
    }
    lines.join("\n") + "\n"
}

/// The VGPRs that the text of some callable function reads before it writes them.
fn argument_registers(module: &Module) -> UnitSet {
    let mut arguments = UnitSet::default();
    for function in module.functions.iter().filter(|function| function.kind == FunctionKind::Callable) {
        let mut read_first = UnitSet::default();
        for inst in function.code.iter().rev() {
            for reads in [false, true] {
                inst.for_each_access(function.target, |access| match access.mode.writes() {
                    true if !reads => read_first.remove(access.units),
                    false if reads && access.units.first.is_vector() => read_first.insert(access.units),
                    _ => {}
                });
            }
        }
        // One that is only saved and restored comes after a gap.
        let numbers = (Unit::FIRST_VGPR.0..).map(Unit).take_while(|&unit| read_first.contains(unit));
        numbers.for_each(|unit| arguments.insert(unit.alone()));
    }
    arguments
}

/// `v8 /*v264*/` becomes `%v264` or `%v_r[264]`.
fn renamed(line: &str, naming: Naming, kept: &[&str]) -> String {
    let mut rest = line.split(';').next().unwrap_or_default();
    let (mut text, mut last_register) = (String::new(), 0);
    while let Some(first) = rest.chars().next() {
        if let Some(after) = rest.strip_prefix("/*").filter(|comment| register_in(comment).is_some()) {
            text.truncate(last_register);
            rest = after;
            continue;
        }
        let length = match register_in(rest) {
            Some((length, indices)) if !kept.contains(&&rest[..length]) => {
                last_register = text.len();
                text += &match naming {
                    Naming::Numbered => format!("%{}", &rest[..length]),
                    Naming::Named => format!("%{first}_r[{indices}]"),
                };
                length
            }
            _ if rest.starts_with("*/") => 2,
            _ => {
                let end = rest.find(|next: char| !next.is_ascii_alphanumeric() && !"_.$@".contains(next));
                let length = end.unwrap_or(rest.len()).max(first.len_utf8());
                text += &rest[..length];
                length
            }
        };
        rest = &rest[length..];
    }
    text
}

/// The length of the register that `text` starts with, and its number or what stands in its brackets.
fn register_in(text: &str) -> Option<(usize, &str)> {
    let after = text.strip_prefix(['v', 's', 'a'])?;
    if let Some((indices, _)) = after.strip_prefix('[').and_then(|inside| inside.split_once(']')) {
        return Some((indices.len() + 3, indices));
    }
    let length = after.find(|next: char| !next.is_ascii_alphanumeric() && next != '_').unwrap_or(after.len());
    after[..length].parse::<u16>().ok().map(|_| (length + 1, &after[..length]))
}
