//! How many wait states an MFMA needs before each kind of consumer, by its passes.

use crate::{Instruction, Target, Traits};

/// Before anything but an MFMA writes the result and, except for f64, reads it.
pub(super) fn until_written(mfma: &Instruction, target: Target) -> u8 {
    match Pipe::of(mfma) {
        Pipe::Xdl(2) => 5,
        Pipe::Xdl(passes) => passes + 3 + target.subtarget().extra_xdl_wait_states,
        Pipe::Single(passes) => passes + 2,
        Pipe::SmallDouble => 6,
        Pipe::LargeDouble => 11,
    }
}

/// Before a VALU instruction reads the result, or an MFMA takes it as A or B.
pub(super) fn until_valu_read(mfma: &Instruction, target: Target) -> u8 {
    match Pipe::of(mfma) {
        Pipe::LargeDouble => 11 + target.subtarget().extra_f64_mfma_wait_states,
        _ => until_written(mfma, target),
    }
}

pub(super) fn until_f64_memory_read(mfma: &Instruction, _: Target) -> u8 {
    if Pipe::of(mfma) == Pipe::SmallDouble { 9 } else { 18 }
}

/// Before an MFMA outside the XDL unit takes a part of the result as C.
pub(super) fn until_overlapping_accumulator(mfma: &Instruction, target: Target) -> u8 {
    match Pipe::of(mfma) {
        Pipe::Xdl(2) => 3,
        Pipe::Xdl(passes) => passes + 1 + target.subtarget().extra_xdl_wait_states,
        Pipe::Single(passes) => passes,
        Pipe::SmallDouble => 4,
        Pipe::LargeDouble => 9 + target.subtarget().extra_f64_mfma_wait_states,
    }
}

/// The same between two XDL instructions.
pub(super) fn until_overlapping_xdl_accumulator(mfma: &Instruction, target: Target) -> u8 {
    mfma.timing().busy + 1 + target.subtarget().extra_xdl_wait_states
}

/// Before an MFMA takes exactly the result as C.
pub(super) fn until_same_accumulator(mfma: &Instruction, _: Target) -> u8 {
    match Pipe::of(mfma) {
        Pipe::Xdl(2) | Pipe::Single(2) => 2,
        Pipe::SmallDouble => 4,
        _ => 0,
    }
}

/// Before an XDL instruction's C may be overwritten.
pub(super) fn until_accumulator_read(mfma: &Instruction, _: Target) -> u8 {
    mfma.timing().busy.saturating_sub(1)
}

/// Where an MFMA runs, with its passes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pipe {
    Xdl(u8),
    /// f32 inputs.
    Single(u8),
    /// f64 4x4.
    SmallDouble,
    /// f64 16x16.
    LargeDouble,
}

impl Pipe {
    fn of(mfma: &Instruction) -> Pipe {
        match mfma.timing().busy {
            passes if mfma.is(Traits::XDL) => Pipe::Xdl(passes),
            passes if !mfma.is(Traits::DOUBLE) => Pipe::Single(passes),
            ..=4 => Pipe::SmallDouble,
            _ => Pipe::LargeDouble,
        }
    }
}
