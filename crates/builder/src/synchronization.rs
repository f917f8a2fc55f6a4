//! Waits, barriers and nops, of which one class may be several instructions or none.

use wavesmith_asm::format_instruction;
use wavesmith_isa::{Counter, OperandKind, Traits, Wait, WaitField};

use crate::value::Arguments;
use crate::writer::Annotation;
use crate::{AssemblyWriter, Result};

/// Each parameter of `SWaitCnt` with its counter, and the one that counts the same events where that is missing.
const COUNTERS: [(&str, Counter, Counter); 7] = [
    ("vlcnt", Counter::Load, Counter::Load),
    ("vmcnt", Counter::Load, Counter::Load),
    ("vscnt", Counter::Store, Counter::Load),
    ("dscnt", Counter::Ds, Counter::Ds),
    ("lgkmcnt", Counter::Ds, Counter::Ds),
    ("kmcnt", Counter::Km, Counter::Ds),
    ("lgkmcnt", Counter::Km, Counter::Ds),
];

const WORKGROUP_BARRIER: i32 = -1;
const CLUSTER_BARRIER: i32 = -3;
const MAX_REPEATS: i128 = 1024;

/// Two counts for one counter combine to their minimum: their sum would satisfy neither.
pub(crate) fn write_waits(
    writer: &mut AssemblyWriter,
    arguments: Arguments,
    annotation: Annotation,
) -> Result {
    let (target, waits_for_all) = (writer.target, arguments.get_flag("waitAll")?);
    let mut wait = Wait::NONE;
    for (name, own, shared) in COUNTERS {
        let counter = if target.subtarget().counter(own).is_some() { own } else { shared };
        if let Some(count) = if waits_for_all { Some(0) } else { get_wait_count(arguments, name)? } {
            wait = wait.merge(Wait::on(counter, count));
        }
    }
    if target.subtarget().counter(Counter::Store).is_none() {
        wait.for_each_instruction(target.arch, |instruction| {
            writer.start_line(&format_instruction(&instruction, target));
            writer.end_line(annotation);
        });
        return Ok(());
    }
    for (counter, count) in wait.iter() {
        Wait::on(counter, count).for_each_instruction(target.arch, |instruction| {
            writer.start_line(instruction.opcode.name());
            writer.add_operand(&count);
            writer.end_line(annotation);
        });
    }
    Ok(())
}

pub(crate) fn write_alu_wait(
    writer: &mut AssemblyWriter,
    arguments: Arguments,
    annotation: Annotation,
) -> Result {
    let arch = writer.target.arch;
    let opcode = arguments.class.get_opcode(arch)?;
    let mut fields = Vec::new();
    for field in WaitField::all(OperandKind::WaitAlu, arch) {
        let count = get_wait_count(arguments, field.name.trim_start_matches("depctr_"))?;
        fields.extend(count.map(|count| format!("{}({})", field.name, count.min(field.max()))));
    }
    if !fields.is_empty() {
        writer.start_line(opcode.name());
        writer.add_operand(&fields.join(" "));
        writer.end_line(annotation);
    }
    Ok(())
}

/// `None` for -1, which waits for nothing.
fn get_wait_count(arguments: Arguments, name: &str) -> Result<Option<u8>> {
    match arguments.get_integer(name)? {
        -1 => Ok(None),
        count @ 0.. => Ok(Some(count.min(u8::MAX.into()) as u8)),
        count => Err(format!("`{name}` must be a count or -1, not {count}")),
    }
}

pub(crate) fn write_barrier(
    writer: &mut AssemblyWriter,
    arguments: Arguments,
    annotation: Annotation,
) -> Result {
    let arch = writer.target.arch;
    let signal = arguments.class.get_opcode(arch)?;
    let (is_half, is_cluster) = (arguments.get_flag("separate")?, arguments.get_flag("clusterBarrier")?);
    if is_cluster && arch.spelling("cluster_load_b32").is_none() {
        return Err(format!("{} has no clusters", arch.name()));
    }
    if signal.traits().contains(Traits::BARRIER_WAIT) {
        if is_half {
            return Err(format!("a barrier on {} has no separate signal and wait", arch.name()));
        }
        writer.start_line(signal.name());
        writer.end_line(annotation);
        return Ok(());
    }
    let halves = [signal, writer.find_opcode("s_barrier_wait")?];
    for half in if is_half { &halves[usize::from(arguments.get_flag("wait")?)..][..1] } else { &halves[..] } {
        writer.start_line(half.name());
        writer.add_operand(if is_cluster { &CLUSTER_BARRIER } else { &WORKGROUP_BARRIER });
        writer.end_line(annotation);
    }
    Ok(())
}

pub(crate) fn write_repeated(
    writer: &mut AssemblyWriter,
    arguments: Arguments,
    annotation: Annotation,
) -> Result {
    let (opcode, count) = (arguments.class.get_opcode(writer.target.arch)?, arguments.get_integer("count")?);
    if !(0..=MAX_REPEATS).contains(&count) {
        return Err(format!("`count` must be from 0 to {MAX_REPEATS}, not {count}"));
    }
    for _ in 0..count {
        writer.start_line(opcode.stem());
        writer.end_line(annotation);
    }
    Ok(())
}
