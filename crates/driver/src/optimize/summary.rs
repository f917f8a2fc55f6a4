//! Statistics from before and after an optimization.

use std::fmt;
use std::ops::Range;

use wavesmith_check::Prepared;
use wavesmith_isa::SyncKind;

use crate::report::create_timing_input;

/// What an optimization changed. It displays as the line that `opt` prints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The functions that were optimized and proved.
    pub functions: usize,
    /// All of them, with waits and nops.
    pub instructions: Change,
    /// Instructions that wait on a counter.
    pub waits: Change,
    /// Scalar and vector nops.
    pub nops: Change,
    /// Modelled cycles for one iteration of the longest innermost loop.
    pub loop_cycles: Option<Change>,
    /// That loop's instructions in the input.
    loop_length: usize,
}

/// A count before and after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// In the input.
    pub before: usize,
    /// In the output.
    pub after: usize,
}

impl Summary {
    pub(super) fn from_functions(before: &Prepared, after: &Prepared) -> Summary {
        let (old, new) = (Counts::from_function(before), Counts::from_function(after));
        let (old_loop, new_loop) = (find_longest_loop(before), find_longest_loop(after));
        Summary {
            functions: 1,
            instructions: Change { before: before.code.len(), after: after.code.len() },
            waits: Change { before: old.waits, after: new.waits },
            nops: Change { before: old.nops, after: new.nops },
            loop_length: old_loop.as_ref().map_or(0, ExactSizeIterator::len),
            loop_cycles: old_loop.zip(new_loop).map(|(old, new)| Change {
                before: create_timing_input(before).measure_iteration(old) as usize,
                after: create_timing_input(after).measure_iteration(new) as usize,
            }),
        }
    }

    /// Sums the counts, and keeps the longer loop.
    pub fn add(&mut self, other: &Summary) {
        self.functions += other.functions;
        for (total, part) in [
            (&mut self.instructions, other.instructions),
            (&mut self.waits, other.waits),
            (&mut self.nops, other.nops),
        ] {
            total.before += part.before;
            total.after += part.after;
        }
        if other.loop_length > self.loop_length {
            (self.loop_length, self.loop_cycles) = (other.loop_length, other.loop_cycles);
        }
    }
}

#[derive(Default)]
struct Counts {
    waits: usize,
    nops: usize,
}

impl Counts {
    fn from_function(function: &Prepared) -> Counts {
        let mut counts = Counts::default();
        for kind in function.code.iter().filter_map(|inst| inst.opcode.sync_kind()) {
            counts.waits += usize::from(kind == SyncKind::Wait);
            counts.nops += usize::from(matches!(kind, SyncKind::ScalarNop | SyncKind::VectorNop));
        }
        counts
    }
}

/// Waits and nops do not count, so that the same loop is chosen before and after.
fn find_longest_loop(prepared: &Prepared) -> Option<Range<usize>> {
    let function = prepared.function;
    let flow = &prepared.flow;
    // Unreachable code comes last in the order, and is not optimized.
    let reachable_count = flow.entries().get(1).map_or(usize::MAX, |&entry| flow.rank(entry));
    let positions = flow.innermost_loops().into_iter().map(|found| found.positions(function));
    let positions = positions.filter(|positions| {
        positions.is_empty() || flow.rank(function.block_at(positions.start)) < reachable_count
    });
    positions.max_by_key(|positions| {
        prepared.code[positions.clone()].iter().filter(|inst| inst.opcode.sync_kind().is_none()).count()
    })
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.functions == 1 { "" } else { "s" };
        write!(out, "{} function{plural} proved; instructions {}, ", self.functions, self.instructions)?;
        write!(out, "waits {}, nops {}", self.waits, self.nops)?;
        self.loop_cycles.map_or(Ok(()), |cycles| write!(out, "; main loop {cycles} modelled cycles"))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} -> {}", self.before, self.after)
    }
}
