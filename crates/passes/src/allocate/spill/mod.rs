//! Spilling with live-range splitting, in one walk down the blocks. It evicts the value with the furthest next use, as
//! in Braun and Hack, "Register spilling and live-range splitting for SSA-form programs", 2009.
//!
//! A value may change its register, or leave it for its slot and come back, so the walk succeeds wherever each
//! instruction's own operands fit. `walk` goes through the blocks, `operands` gets one step's operands into
//! the `windows` of `registers` that suit them, `stores` then chooses the cheaper way to fill each slot, and
//! `locations` finds the slots their memory.

mod edge_bundles;
mod locations;
mod next_use;
mod operands;
mod registers;
mod slot_coloring;
mod slots;
mod stores;
mod walk;
mod windows;

use std::ops::Range;

use wavesmith_isa::{Instruction, Operand, Traits};

use super::file::Analysis;
use super::groups::Groups;
use super::lanes::Part;
use super::program::Program;
use super::sets::{Buckets, Places};
use super::webs::{Live, WebId, Webs};
use super::{Impossible, Subject};
pub(super) use locations::{SpillArea, SpillLocation, SpillLocations};
pub(super) use slots::Run;

/// A block follows the sketch if that lacks a place for at most one operand in so many.
const OPERANDS_PER_STRAY: usize = 8;

/// The spill code of a program.
#[derive(Default)]
pub(super) struct Spills {
    /// In order.
    pub transfers: Vec<Transfer>,
    /// The steps that make a constant which is made again before it is read. In order.
    pub dropped: Vec<u32>,
    pub locations: SpillLocations,
}

pub(super) struct Transfer {
    /// It goes before this step.
    pub before: u32,
    pub motion: Motion,
    pub run: Run,
    /// It runs with every lane switched on, since it moves lanes that EXEC lacks.
    pub is_widened: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Motion {
    Load,
    Store,
    /// From this register.
    Copy(u32),
    /// Runs this line again to get its result back.
    Repeat(usize),
}

/// A program that is analysed for spilling.
struct Spiller<'a> {
    subject: &'a Subject<'a>,
    program: &'a Program,
    webs: &'a Webs,
    groups: &'a Groups,
    boundaries: [Buckets<Live>; 2],
    /// By step.
    pressure: &'a [u32],
    /// By group: its place in an assignment that leaves out the groups that run least often.
    sketch: &'a [Option<u32>],
    /// Before each block and after the last: the operands so far that it has no place for, and all of them.
    unsketched: Vec<(usize, usize)>,
    /// The registers that values may come and go in.
    usable: Places,
    /// The values would fit by their number, so moves are tried before slots.
    has_capacity: bool,
    next_uses: next_use::NextUses,
    /// By web.
    kinds: Vec<Keeping>,
    /// By web: the depth of the deepest loop that writes it.
    write_depths: Vec<u32>,
}

/// How a value can be had again once it has left its register.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeping {
    Stored,
    /// By running this step again.
    Repeated(u32),
    /// It must be in this register while it lives.
    Fixed(u32),
    /// It has this register to itself, or the register is none of those in question.
    Apart(u32),
}

/// A step at which the operands alone do not fit.
pub(super) struct Crowded(pub usize);

/// Returns the first register of each operand, and the code that gets the values there.
pub(super) fn spill(
    subject: &Subject,
    analysis: &Analysis,
    sketch: &[Option<u32>],
    spill_area: SpillArea,
) -> Result<(Vec<u16>, Spills), Impossible> {
    let crowded = |Crowded(step)| analysis.locate_operand_error(subject, step);
    let spiller = Spiller::new(subject, analysis, sketch).map_err(crowded)?;
    let (places, mut record) = walk::walk(&spiller).map_err(crowded)?;
    let transfers = stores::with_stores(&spiller, &mut record);
    let locations = SpillLocations::new(&spiller, &transfers, &record.slots, spill_area)?;
    record.dropped.sort_unstable();
    Ok((places, Spills { transfers, dropped: record.dropped, locations }))
}

/// By group: whether it can never leave its registers, although it is not fixed. No code can follow a terminator,
/// and a VGPR that holds scalars is needed in every lane.
pub(super) fn immovable_groups(subject: &Subject, analysis: &Analysis) -> Vec<bool> {
    let Analysis { program, webs, groups, .. } = analysis;
    let mut immovable: Vec<bool> =
        groups.all.iter().map(|group| program.attributes(group.first).holds_scalars).collect();
    for block in 0..subject.shape.blocks.len() as u32 {
        for reg_operand in program.get_reg_operands(program.block(block).end - 1) {
            immovable[groups.member(webs, reg_operand).group as usize] = true;
        }
    }
    immovable
}

impl Transfer {
    fn is_access(&self) -> bool {
        matches!(self.motion, Motion::Load | Motion::Store)
    }
}

impl<'a> Spiller<'a> {
    fn new(
        subject: &'a Subject,
        analysis: &'a Analysis,
        sketch: &'a [Option<u32>],
    ) -> Result<Spiller<'a>, Crowded> {
        let Analysis { program, webs, groups, pressure } = analysis;
        let kinds = kinds(subject, analysis, sketch)?;
        let mut usable = subject.available(program.file, groups.any_outlives_call())
            & Places::range(0..subject.size.into());
        for kind in &kinds {
            if let Keeping::Apart(register) = *kind {
                usable.remove(register);
            }
        }
        let mut unsketched = vec![(0, 0)];
        for block in 0..subject.shape.blocks.len() {
            let reg_operands = program.get_reg_operands_in(block as u32);
            let missing = reg_operands
                .iter()
                .filter(|reg_operand| sketch[groups.member(webs, reg_operand).group as usize].is_none());
            unsketched
                .push((unsketched[block].0 + missing.count(), unsketched[block].1 + reg_operands.len()));
        }
        Ok(Spiller {
            subject,
            program,
            webs,
            groups,
            boundaries: webs.boundaries(subject.shape.blocks.len()),
            pressure,
            sketch,
            unsketched,
            usable,
            has_capacity: analysis.peak() <= subject.size.into(),
            next_uses: next_use::NextUses::new(program, webs),
            kinds,
            write_depths: analysis.depths(subject, |reg_operand| reg_operand.is_written),
        })
    }

    fn kind(&self, web: WebId) -> Keeping {
        self.kinds[web as usize]
    }

    fn sketched(&self, web: WebId) -> Option<u32> {
        let member = self.groups.members[web as usize];
        Some(self.sketch[member.group as usize]? + member.offset)
    }

    /// How many operands of these blocks the sketch has no place for, and how many there are.
    fn unsketched(&self, blocks: Range<u32>) -> (usize, usize) {
        let [start, end] = [blocks.start, blocks.end].map(|block| self.unsketched[block as usize]);
        (end.0 - start.0, end.1 - start.1)
    }

    fn sketches_all_of(&self, blocks: Range<u32>) -> bool {
        self.unsketched(blocks).0 == 0
    }

    fn sketches_most_of(&self, blocks: Range<u32>) -> bool {
        let (missing, all) = self.unsketched(blocks);
        missing * OPERANDS_PER_STRAY <= all
    }

    /// What is live at one side of a block, in the registers in question.
    fn live_at(&self, block: u32, side: usize) -> impl Iterator<Item = (WebId, Part)> {
        let live = self.boundaries[side][block as usize].iter().copied();
        live.filter(|&(web, _)| !matches!(self.kind(web), Keeping::Apart(_)))
    }

    /// Whether EXEC before `step` holds all the lanes of `part`.
    fn covers(&self, step: u32, part: Part) -> bool {
        let lanes = self.subject.lanes;
        lanes.contains(lanes.exec(self.program.steps[step as usize].time), part.lanes())
    }

    fn frequency(&self, step: u32) -> u64 {
        self.subject.shape.blocks[self.program.block_of(step) as usize].frequency()
    }
}

fn kinds(subject: &Subject, analysis: &Analysis, sketch: &[Option<u32>]) -> Result<Vec<Keeping>, Crowded> {
    let Analysis { program, webs, groups, .. } = analysis;
    let immovable = immovable_groups(subject, analysis);
    let mut kinds = Vec::with_capacity(webs.all.len());
    for (web, member) in webs.all.iter().zip(&groups.members) {
        let attributes = program.attributes(web.variable);
        let place = || {
            let first = sketch[member.group as usize].ok_or(Crowded(web.start as usize));
            first.map(|first| first + member.offset)
        };
        kinds.push(match attributes.is_fixed || immovable[member.group as usize] {
            _ if program.lies_outside(web.variable, subject.size) => Keeping::Apart(web.variable),
            _ if attributes.holds_scalars => Keeping::Apart(place()?),
            true => Keeping::Fixed(place()?),
            false if web.is_filled_on_entry && web.variable >= subject.size.into() => {
                return Err(Crowded(web.start as usize));
            }
            false => Keeping::Stored,
        });
    }
    for step in 0..program.steps.len() {
        let (Some(line), [result]) = (program.steps[step].line(), program.get_reg_operands(step)) else {
            continue;
        };
        let &[web] = webs.of(result) else { continue };
        let is_only_source = webs.all[web as usize].writes == 1 && !webs.all[web as usize].is_filled_on_entry;
        // Lanes that it never wrote would get the constant too, which the proof cannot follow.
        let [_, needed] = webs.needs[result.occurrence as usize];
        if is_only_source
            && subject.lanes.contains(result.replaces.lanes(), needed.lanes())
            && kinds[web as usize] == Keeping::Stored
            && result.is_written
            && is_constant(&subject.listing.lines[line].inst)
        {
            kinds[web as usize] = Keeping::Repeated(step as u32);
        }
    }
    Ok(kinds)
}

fn is_constant(inst: &Instruction) -> bool {
    inst.is(Traits::MOVE)
        && matches!(inst.operands[1], Operand::Inline(_) | Operand::Literal | Operand::Immediate(_))
}
