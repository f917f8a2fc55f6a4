//! Taint analysis of code addresses: whether a program counter, or the address of a label, can affect a result in a way
//! that depends on the layout of the code.
//!
//! Kernels warm the caches with their own code: by prefetches, or by loads whose results nothing reads. They may
//! keep the address in a lane of a VGPR meanwhile.

use rustc_hash::FxHashSet;
use wavesmith_ir::Exit;
use wavesmith_isa::{Access, Control, Role, Traits, Unit};

use super::effect::{Effect, EffectClass};
use super::partitioned_flow::PartitionedFlow;
use crate::Prepared;
use crate::dataflow::Graph;

/// The search visits at most this many times the function's instruction count.
const MAX_VISITS_PER_INSTRUCTION: usize = 64;
/// How many instructions before an addition its symbolic offset may be computed.
const MAX_OFFSET_DISTANCE: usize = 12;

/// A register that may contain a value computed from the program counter.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Taint {
    unit: Unit,
    /// The one lane of a VGPR that does.
    lane: Option<u64>,
    /// It has passed through arithmetic or a load, so it is not just a copy of the origin's result.
    is_derived: bool,
    /// The position of the `s_getpc`, or of the reference.
    origin: usize,
}

/// Which uses of a program counter are harmless besides prefetches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AllowedUses {
    PrefetchesOnly,
    /// Also adding a reference, which gives the address of a label.
    References,
    /// The origins are references to labels in code. Such an address may be copied, compared, stored, passed on and
    /// jumped to. A value derived from it may not be stored, passed on or branched on; `jump_targets` examines jumps to
    /// it.
    LabelAddress,
}

/// One of the instructions at the sorted `positions` whose value may have another use.
pub(crate) fn find_escaping(prepared: &Prepared, positions: &[usize], allowed: AllowedUses) -> Option<usize> {
    let escaping = search_graph(prepared, &prepared.flow, positions, allowed)?;
    // A register is often reused under a condition that is tested again before it is read.
    let mut graphs = PartitionedFlow::iter_candidates(prepared);
    graphs.all(|graph| search_graph(prepared, &graph, positions, allowed).is_some()).then_some(escaping)
}

fn search_graph(
    prepared: &Prepared,
    graph: &impl Graph,
    positions: &[usize],
    allowed: AllowedUses,
) -> Option<usize> {
    let mut search = Search { prepared, allowed, pending: Vec::new(), visited: FxHashSet::default() };
    for node in (0..graph.node_count()).take_while(|_| !positions.is_empty()) {
        let range = prepared.function.block(graph.get_block(node)).range();
        let in_block = &positions[positions.partition_point(|&position| position < range.start)..];
        for &origin in in_block.iter().take_while(|position| range.contains(position)) {
            let results = prepared.accesses[origin].iter().filter(|access| access.mode.writes());
            let results = results.filter(|access| access.role != Role::Implicit);
            // With a reference, the high dword takes only a carry.
            let unit_count = if allowed == AllowedUses::PrefetchesOnly { usize::MAX } else { 1 };
            for unit in results.flat_map(|access| access.units.iter()).take(unit_count) {
                search.visit(Taint { unit, lane: None, is_derived: false, origin }, node, origin + 1);
            }
        }
    }
    let mut remaining_visits = MAX_VISITS_PER_INSTRUCTION * prepared.code.len();
    while let Some((taint, node, start)) = search.pending.pop() {
        match search
            .follow_taint(graph, taint, node, start)
            .and_then(|count| remaining_visits.checked_sub(count))
        {
            Some(remaining) => remaining_visits = remaining,
            None => return Some(taint.origin),
        }
    }
    None
}

struct Search<'a> {
    prepared: &'a Prepared<'a>,
    allowed: AllowedUses,
    /// Each with the graph node and the position from which it is still to be followed.
    pending: Vec<(Taint, usize, usize)>,
    visited: FxHashSet<(Unit, Option<u64>, bool, usize, usize)>,
}

impl Search<'_> {
    /// Follows `taint` to the end of the block. Returns the count of visited instructions, or `None` if it escapes.
    fn follow_taint(&mut self, graph: &impl Graph, taint: Taint, node: usize, start: usize) -> Option<usize> {
        let (prepared, block) = (self.prepared, graph.get_block(node));
        let end = prepared.function.block(block).range().end;
        for position in start..end {
            let iter_accesses = || {
                prepared.accesses[position].iter().filter(|access| access.units.overlaps(taint.unit.alone()))
            };
            let is_indexed =
                prepared.code[position].is(Traits::OPAQUE) && self.allowed == AllowedUses::PrefetchesOnly;
            if is_indexed
                || iter_accesses()
                    .any(|read| read.mode.reads() && !self.propagate(taint, node, position, read))
            {
                return None;
            }
            // A vector write keeps the lanes outside EXEC. Compilers reuse the VGPR of a function pointer in that way.
            let replaces_vgpr = || {
                self.allowed == AllowedUses::LabelAddress && !prepared.code[position].is(Traits::LANE_SELECT)
            };
            if (!taint.unit.is_vector() || replaces_vgpr())
                && iter_accesses().any(|access| access.mode.writes())
            {
                return Some(position - start);
            }
        }
        let is_jump_target = || {
            prepared.code[end - 1].opcode.control() != Control::Continue
                && prepared.accesses[end - 1].iter().any(|access| access.units.overlaps(taint.unit.alone()))
        };
        if taint.is_derived && start < end && is_jump_target() {
            return Some(end - start);
        }
        for next in graph.iter_successors(node) {
            self.visit(taint, next, prepared.function.block(graph.get_block(next)).range().start);
        }
        let leaves_function = matches!(prepared.flow.exit(block), Exit::Call | Exit::Leaves);
        (!leaves_function || self.allowed != AllowedUses::PrefetchesOnly && !taint.is_derived)
            .then_some(end - start)
    }

    /// Returns whether this read of `taint` does no more than taint the instruction's results.
    fn propagate(&mut self, taint: Taint, node: usize, position: usize, read: &Access) -> bool {
        let inst = &self.prepared.code[position];
        if inst.is(Traits::LANE_SELECT) {
            let Some(lane) = self.prepared.get_selected_lane(position) else { return false };
            if read.role == Role::Src0 && taint.lane.is_none_or(|tainted| tainted == lane) {
                self.taint_results(Taint { lane: Some(lane), ..taint }, node, position);
            }
            return true;
        }
        if self.allowed == AllowedUses::References && self.adds_reference(position, read) {
            return true;
        }
        if self.allowed == AllowedUses::LabelAddress {
            let is_jump = matches!(
                inst.opcode.control(),
                Control::IndirectJump | Control::IndirectCall | Control::RelativeJump
            );
            let is_exact_use = !taint.is_derived && (read.role == Role::Data || inst.is_comparison());
            if is_jump || is_exact_use {
                return true;
            }
        }
        let effect = Effect::from_instruction(position, inst, &self.prepared.accesses[position]);
        let is_derived = taint.is_derived
            || self.allowed == AllowedUses::LabelAddress && !self.keeps_address(taint, position);
        self.taint_results(Taint { lane: None, is_derived, ..taint }, node, position);
        inst.opcode.control() == Control::Continue
            && effect.is_none_or(|effect| effect.class == EffectClass::Hint || effect.is_removable_if_dead())
            && ![Unit::EXEC_LO, Unit::EXEC_HI].contains(&taint.unit)
    }

    /// Whether the instruction at `position` copies `taint`, or adds a program counter to an origin that is an offset.
    fn keeps_address(&self, taint: Taint, position: usize) -> bool {
        let Prepared { code, accesses, .. } = self.prepared;
        let is_offset = || !accesses[taint.origin].iter().any(|access| access.mode.reads());
        code[position].is_copy_or_select() || code[position].is_address_addition() && is_offset()
    }

    /// Whether the operand beside `address` is a reference, or a register that was just computed from one.
    fn adds_reference(&self, position: usize, address: &Access) -> bool {
        let Prepared { code, accesses, .. } = self.prepared;
        let is_offset =
            |read: &&Access| read.mode.reads() && read.role != Role::Implicit && read.role != address.role;
        let offset = accesses[position].iter().find(is_offset);
        let defines_offset = |earlier: usize| {
            let mut writes = accesses[earlier].iter().filter(|access| access.mode.writes());
            code[earlier].has_reference()
                && offset.is_some_and(|offset| writes.any(|write| write.units.overlaps(offset.units)))
        };
        code[position].has_reference()
            || code[position].is_address_addition()
                && (position.saturating_sub(MAX_OFFSET_DISTANCE)..position).any(defines_offset)
    }

    fn taint_results(&mut self, taint: Taint, node: usize, position: usize) {
        let results = self.prepared.accesses[position].iter().filter(|access| access.mode.writes());
        // The carry of a sum with a label's address only reaches the high dword.
        let omits_carry =
            self.allowed == AllowedUses::LabelAddress && !self.prepared.code[position].is_comparison();
        let results = results.filter(|access| !omits_carry || access.role == Role::Result);
        for unit in results.flat_map(|access| access.units.iter()) {
            self.visit(
                Taint { unit, lane: taint.lane.filter(|_| unit.is_vector()), ..taint },
                node,
                position + 1,
            );
        }
    }

    fn visit(&mut self, taint: Taint, node: usize, position: usize) {
        if self.visited.insert((taint.unit, taint.lane, taint.is_derived, node, position)) {
            self.pending.push((taint, node, position));
        }
    }
}
