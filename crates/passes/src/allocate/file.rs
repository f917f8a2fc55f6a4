//! Allocates one register file: by an assignment if there is one, else in a better order, else with spills.

use std::ops::Range;

use wavesmith_isa::{Banks, RegFile};

use super::assign::{self, Problem, STEP};
use super::groups::Groups;
use super::listing::Listing;
use super::program::{Program, RegOperand};
use super::sets::Places;
use super::spill::{self, SpillArea, Spills};
use super::webs::Webs;
use super::{Impossible, Subject, order, rewrite, rules};

/// A program with its live ranges.
pub(super) struct Analysis {
    pub program: Program,
    pub webs: Webs,
    pub groups: Groups,
    /// By step.
    pub pressure: Vec<u32>,
}

pub(super) struct Solution {
    pub listing: Listing,
    pub spills: Spills,
}

/// Slots go into `spill_area`.
pub(super) fn solve(
    subject: &Subject,
    file: RegFile,
    spill_area: impl FnOnce() -> SpillArea,
) -> Result<Solution, Impossible> {
    let mut analysis = subject.analyse(file)?;
    if let Some(places) = analysis.assign(subject) {
        return analysis.finish(subject, &places, Spills::default());
    }
    let may_reorder = subject.may_reorder && file == RegFile::Vector;
    let (prepared, old_starts) =
        (may_reorder.then(|| order::prepared(subject, &analysis)), &subject.listing.starts);
    let subject = &Subject { listing: prepared.as_ref().unwrap_or(subject.listing), ..*subject };
    if subject.listing.starts != *old_starts {
        analysis = subject.analyse(file)?;
    }
    if let Some(program) = may_reorder.then(|| order::reordered(subject, &analysis)).flatten() {
        analysis = Analysis::new(subject, program)?;
        if let Some(places) = analysis.assign(subject) {
            return analysis.finish(subject, &places, Spills::default());
        }
    }
    if subject.shape.function.resources.is_none() {
        let fullest = analysis.pressure.iter().position(|&taken| taken == analysis.peak()).unwrap_or(0);
        let message = format!(
            "{}, and only a kernel with a descriptor can spill",
            analysis.shortage(subject, analysis.peak())
        );
        return Err(subject.locate_error(&analysis.program, fullest, message));
    }
    let immovable = spill::immovable_groups(subject, &analysis);
    let sketch = assign::sketch(&analysis.problem(subject), &immovable, &analysis.depths(subject, |_| true));
    let (places, spills) = spill::spill(subject, &analysis, &sketch, spill_area())?;
    analysis.finish(subject, &places, spills)
}

impl Analysis {
    pub(super) fn new(subject: &Subject, program: Program) -> Result<Analysis, Impossible> {
        let webs = Webs::new(subject.shape, &program, subject.lanes);
        let groups = Groups::new(subject, &program, &webs)?;
        Ok(Analysis { pressure: webs.pressure(&program, subject.size), program, webs, groups })
    }

    pub(super) fn peak(&self) -> u32 {
        self.pressure.iter().copied().max().unwrap_or(0)
    }

    pub(super) fn is_crowded(&self, subject: &Subject, steps: Range<usize>) -> bool {
        self.pressure[steps].iter().any(|&taken| taken > subject.size.into())
    }

    /// The first register of each operand, if every group can be assigned.
    fn assign(&self, subject: &Subject) -> Option<Vec<u16>> {
        if self.peak() > subject.size.into() {
            return None;
        }
        let firsts = assign::assign(&self.problem(subject))?;
        let members =
            self.program.reg_operands.iter().map(|reg_operand| self.groups.member(&self.webs, reg_operand));
        members.map(|member| Some((firsts[member.group as usize]? + member.offset) as u16)).collect()
    }

    fn problem(&self, subject: &Subject) -> Problem<'_> {
        let Analysis { program, webs, groups, .. } = self;
        let pinned = groups.all.iter().filter(|group| group.is_pinned).map(|group| group.first + group.width);
        let limit = u32::from(subject.size);
        let least = pinned.filter(|&end| end <= limit).fold(self.peak().min(limit), u32::max);
        let available = [false, true].map(|across_calls| subject.available(program.file, across_calls));
        // Tables for all 1,024 VGPRs would cost time and memory that few kernels need.
        let size = if available[0] == Places::ALL { limit.min(2 * least + 64) } else { limit };
        let has_banks = program.file == RegFile::Vector && size > Banks::REGISTERS_PER_BANK.into();
        let file = subject.shape.function.target.register_file();
        let at_same_occupancy = u32::from(file.budget(file.waves(least as u16)));
        Problem {
            program,
            groups,
            rules: rules::collect(subject, program, webs, groups, has_banks),
            available,
            size,
            least,
            enough: least.next_multiple_of(STEP).max((least + STEP).min(at_same_occupancy)),
            prefers_input_register: subject.lifts,
        }
    }

    /// By web: the depth of the deepest loop that has such a operand of it.
    pub(super) fn depths(&self, subject: &Subject, counts: impl Fn(&RegOperand) -> bool) -> Vec<u32> {
        let mut depths = vec![0; self.webs.all.len()];
        for (block, rank) in subject.shape.blocks.iter().zip(0..).filter(|(block, _)| block.depth > 0) {
            let reg_operands =
                self.program.get_reg_operands_in(rank).iter().filter(|reg_operand| counts(reg_operand));
            for &web in reg_operands.flat_map(|reg_operand| self.webs.of(reg_operand)) {
                depths[web as usize] = block.depth.max(depths[web as usize]);
            }
        }
        depths
    }

    fn finish(&self, subject: &Subject, places: &[u16], spills: Spills) -> Result<Solution, Impossible> {
        Ok(Solution { listing: rewrite::rewrite(subject, &self.program, places, &spills)?, spills })
    }

    /// For a step whose own operands do not fit.
    pub(super) fn locate_operand_error(&self, subject: &Subject, step: usize) -> Impossible {
        let reg_operands = self.program.get_reg_operands(step).iter();
        let words = |is_written: bool| {
            let side = reg_operands
                .clone()
                .filter(|reg_operand| reg_operand.is_written == is_written || reg_operand.is_read_late);
            let mut webs: Vec<u32> =
                side.flat_map(|reg_operand| self.webs.of(reg_operand)).copied().collect();
            webs.sort_unstable();
            webs.dedup();
            webs.len() as u32
        };
        let message =
            format!("with all else spilled, {}", self.shortage(subject, words(false).max(words(true))));
        subject.locate_error(&self.program, step, message)
    }

    fn shortage(&self, subject: &Subject, needed: u32) -> String {
        let (size, name) = (subject.size, super::plural(self.program.file));
        if needed > size.into() {
            format!("{needed} {name} are needed at once here, and there are {size}")
        } else {
            format!(
                "the {needed} {name} that are needed here do not fit the free registers as aligned tuples"
            )
        }
    }
}
