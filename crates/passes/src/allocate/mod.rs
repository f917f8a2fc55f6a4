//! Register allocation: assigns virtual registers, and fits a kernel into fewer registers, spilling if it must.
//!
//! The result names real registers only, those past 255 directly, and keeps the input's waits: raise and
//! finalize do the rest. The files go one after another, SGPRs first, since each spills into a later one.
//! `docs/register-allocation.md` describes the method.

mod assign;
mod budget;
mod file;
mod groups;
mod lanes;
mod listing;
mod order;
mod program;
mod rewrite;
mod rules;
mod sets;
mod spill;
mod timeline;
mod webs;

use wavesmith_ir::{Function, FunctionKind, Inst, Resources, SourceId, UnitSet};
use wavesmith_isa::{Reg, RegFile, Traits};

use crate::Fault;
pub(crate) use budget::Budget;
pub use budget::Limits;
use budget::Usage;
use file::{Analysis, Solution};
use lanes::Lanes;
use listing::{Listing, Shape};
use program::{Program, RegOperand, Variable};
use sets::Places;
use spill::{SpillArea, Spills};

/// The name of the stage.
pub const ALLOCATE: &str = "allocate";

/// Why a function cannot be allocated within the limits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Impossible {
    pub source: Option<SourceId>,
    pub message: String,
}

/// `None` if the function has no virtual registers and already meets the limits. With `may_reorder`, arithmetic
/// changes its order where that saves spills.
pub fn allocate(
    function: &Function,
    limits: &Limits,
    may_reorder: bool,
) -> Result<Option<Function>, Impossible> {
    let budget = Budget::new(function.target, limits);
    let is_declared_within =
        function.resources.is_some_and(|declared| limits.admits(function.target, &declared));
    // A callee's registers count through the descriptors of the kernels that call it.
    let is_unlimited = limits.is_none() || function.kind == FunctionKind::Callable;
    if !function.has_virtual_registers() && (is_declared_within || is_unlimited) {
        return Ok(None);
    }
    if let Some(declared) = function.resources {
        // No renaming helps if the launch alone fills too many.
        budget.declare(Usage::default(), declared, false)?;
    }
    let shape = Shape::new(function);
    let listing = Listing::new(&shape)?;
    let fixed = Usage::of(&listing, function.target);
    if !function.has_virtual_registers() && function.resources.is_none() && budget.admits(fixed) {
        return Ok(None);
    }
    let allocator = Allocator::new(&shape, &listing, fixed, may_reorder)?;
    let (listing, resources) = match allocator.run(listing.clone(), budget, 0)? {
        Some(allocated) => allocated,
        None => {
            let reserved = budget.sgprs
                - budget.sgprs.saturating_sub(allocator.mask_words()) / allocator.mask_words()
                    * allocator.mask_words();
            allocator
                .run(listing, budget, reserved)?
                .ok_or_else(|| Impossible::of_function("no SGPR is left to save EXEC in".to_owned()))?
        }
    };
    Ok(Some(Function { resources, ..listing.into_function(&shape) }))
}

struct Allocator<'a> {
    shape: &'a Shape<'a>,
    lanes: Lanes,
    /// What the input's real registers come to.
    fixed: Usage,
    /// Set where calls and returns keep most registers from virtual ones.
    allocatable: Option<AllocatableSets>,
    may_reorder: bool,
}

struct AllocatableSets {
    all: UnitSet,
    across_calls: UnitSet,
}

/// One register file of a listing, to be fitted into `size` registers.
#[derive(Clone, Copy)]
struct Subject<'a> {
    shape: &'a Shape<'a>,
    listing: &'a Listing,
    lanes: &'a Lanes,
    size: u16,
    /// Real registers are renamed too.
    lifts: bool,
    may_reorder: bool,
    allocatable: Option<&'a AllocatableSets>,
    /// Holds EXEC while spill code runs in every lane.
    spare_mask: Reg,
}

/// The listing between two files, and what the earlier ones have taken.
struct Progress {
    listing: Listing,
    resources: Option<Resources>,
    spare_mask: Reg,
    uses_spare_mask: bool,
}

impl<'a> Allocator<'a> {
    fn new(
        shape: &'a Shape<'a>,
        listing: &Listing,
        fixed: Usage,
        may_reorder: bool,
    ) -> Result<Allocator<'a>, Impossible> {
        if let Some(indexed) = listing.lines.iter().find(|line| line.inst.is(Traits::OPAQUE)) {
            let message = "this may touch any register, so none can be renamed".to_owned();
            return Err(Impossible { source: indexed.inst.origin.source(), message });
        }
        let opaque = shape.blocks.iter().position(|block| block.is_opaque);
        if let Some(rank) = opaque.filter(|_| !shape.function.has_virtual_registers()) {
            let source = listing.lines[listing.block(rank)].last().and_then(|last| last.inst.origin.source());
            let message =
                "every register is live at a call, a return or the end of a fragment, so none can be renamed";
            return Err(Impossible { source, message: message.to_owned() });
        }
        Ok(Allocator {
            shape,
            lanes: Lanes::new(shape, listing),
            fixed,
            may_reorder,
            allocatable: opaque.map(|_| AllocatableSets {
                all: shape.function.get_allocatable_registers(),
                across_calls: shape.function.preserved_registers(),
            }),
        })
    }

    /// `None` if spill code needs a spare mask, and the SGPRs below the last `reserved` leave none.
    fn run(
        &self,
        listing: Listing,
        budget: Budget,
        reserved: u16,
    ) -> Result<Option<(Listing, Option<Resources>)>, Impossible> {
        let (function, target) = (self.shape.function, self.shape.function.target);
        let mut progress = Progress {
            listing,
            resources: function.resources,
            spare_mask: target.wave.exec(),
            uses_spare_mask: false,
        };
        self.allocate_file(&mut progress, RegFile::Scalar, budget.sgprs - reserved, 0)?;
        let spare = Usage::of(&progress.listing, target).sgprs.next_multiple_of(self.mask_words());
        let is_lent = |number: &u16| {
            self.allocatable.as_ref().is_none_or(|allocatable| {
                allocatable.all.bits(target.wave.exec().with_first(*number).units()).count_ones()
                    == self.mask_words().into()
            })
        };
        let spare =
            (spare..budget.sgprs).step_by(self.mask_words().into()).find(is_lent).unwrap_or(budget.sgprs);
        progress.spare_mask = target.wave.exec().with_first(spare);
        if !function.has_virtual_registers() && !budget.admits(Usage { sgprs: 0, ..self.fixed }) {
            progress.listing.dissolve_overflow_agprs(target.arch);
        }
        if progress.listing.registers(RegFile::Accumulator).next().is_some() {
            let peaks = [RegFile::Vector, RegFile::Accumulator].map(|file| self.peak(&progress, file));
            let share = budget.share_of_agprs(peaks[0].clone()?, peaks[1].clone()?);
            self.allocate_file(&mut progress, RegFile::Accumulator, share, 0)?;
        }
        let agprs = Usage::of(&progress.listing, target).agprs;
        let vgprs = budget.vgprs_beside(agprs);
        self.allocate_file(&mut progress, RegFile::Vector, vgprs, budget.agprs_beside(vgprs))?;
        if progress.uses_spare_mask && spare + self.mask_words() > budget.sgprs {
            return Ok(None);
        }
        let used = Usage::of(&progress.listing, target).with_callees(function);
        let resources = progress
            .resources
            .map(|declared| budget.declare(used, declared, self.allocatable.is_some()))
            .transpose()?;
        Ok(Some((progress.listing, resources)))
    }

    fn mask_words(&self) -> u16 {
        self.shape.function.target.wave.mask_words().into()
    }

    fn subject<'b>(&'b self, progress: &'b Progress, file: RegFile, size: u16, lifts: bool) -> Subject<'b> {
        let lanes = if file == RegFile::Scalar { &UNIFORM } else { &self.lanes };
        let Progress { listing, spare_mask, .. } = progress;
        Subject {
            shape: self.shape,
            listing,
            lanes,
            size,
            lifts,
            may_reorder: self.may_reorder,
            allocatable: self.allocatable.as_ref(),
            spare_mask: *spare_mask,
        }
    }

    /// The registers of a file that its values would fill, counting those below that they may not take.
    fn peak(&self, progress: &Progress, file: RegFile) -> Result<u16, Impossible> {
        let function = self.shape.function;
        let subtarget = function.target.subtarget();
        let size = if file == RegFile::Vector { subtarget.vgprs } else { subtarget.agprs };
        let subject = self.subject(progress, file, size, !function.has_virtual_registers());
        let analysis = subject.analyse(file)?;
        let lowest = subject.available(file, analysis.groups.any_outlives_call()).first().unwrap_or(0);
        Ok((lowest + analysis.peak()).min(Places::MOST) as u16)
    }

    /// Spill slots may take the unused AGPRs below `agprs`.
    fn allocate_file(
        &self,
        progress: &mut Progress,
        file: RegFile,
        size: u16,
        agprs: u16,
    ) -> Result<(), Impossible> {
        let function = self.shape.function;
        let has_virtual = progress.listing.registers(file).any(|(_, register)| register.is_virtual());
        if self.fixed.of_file(file) <= size && !has_virtual {
            return Ok(());
        }
        let lifts = !function.has_virtual_registers();
        if let Some((line, register)) = progress
            .listing
            .registers(file)
            .find(|&(_, register)| !lifts && Usage::end_of(register, function.target) > size)
        {
            let message = format!(
                "`{}` is fixed, and there are only {size} {}",
                register.units().iter().last().expect("it has one"),
                plural(file)
            );
            return Err(Impossible { source: line.inst.origin.source(), message });
        }
        let subject = self.subject(progress, file, size, lifts);
        let Solution { listing, spills: Spills { transfers, locations, .. } } =
            file::solve(&subject, file, || self.spill_area(progress, agprs))?;
        progress.listing = listing;
        progress.uses_spare_mask |= transfers.iter().any(|transfer| transfer.is_widened);
        match &mut progress.resources {
            Some(resources) if file == RegFile::Scalar => resources.spills.sgprs += locations.words,
            Some(resources) => {
                let old_size = resources.scratch_size;
                if locations.words > 0 {
                    resources.scratch_size = old_size.next_multiple_of(4) + 4 * locations.words;
                }
                resources.spills.vgprs += locations.agprs + locations.words;
                resources.spills.bytes += resources.scratch_size - old_size;
            }
            None => {}
        }
        Ok(())
    }

    fn spill_area(&self, progress: &Progress, agprs: u16) -> SpillArea {
        let used_agprs = Usage::of(&progress.listing, self.shape.function.target).agprs;
        let scratch = match progress.resources {
            Some(resources) if resources.has_dynamic_stack || self.allocatable.is_some() => {
                Err("its stack lies there")
            }
            Some(resources) => Ok(resources.scratch_size.next_multiple_of(4)),
            None => Err("it has no descriptor"),
        };
        SpillArea {
            first_lane_holder: progress.listing.first_free_virtual_vgpr(),
            // A callee may change them.
            agprs: used_agprs..if self.allocatable.is_some() { 0 } else { agprs },
            scratch,
        }
    }
}

static UNIFORM: Lanes = Lanes::UNIFORM;

impl Subject<'_> {
    fn analyse(&self, file: RegFile) -> Result<Analysis, Impossible> {
        Analysis::new(self, Program::new(self.shape, self.listing, self.lanes, file, self.lifts))
    }

    /// The registers that a variable may take.
    fn available(&self, file: RegFile, across_calls: bool) -> Places {
        let Some(allocatable_sets) = self.allocatable else { return Places::ALL };
        let lent = if across_calls { &allocatable_sets.across_calls } else { &allocatable_sets.all };
        (0..self.size)
            .filter(|&number| lent.intersects(Reg::new(file, number, 1).units()))
            .map(u32::from)
            .collect()
    }

    /// An author who moves a fixed register onto itself has a reason.
    fn keeps_as_written(&self, reg_operands: &[RegOperand], program: &Program) -> bool {
        reg_operands.iter().all(|reg_operand| program.attributes(reg_operand.first).is_fixed)
    }

    fn inst(&self, program: &Program, step: usize) -> Option<&Inst> {
        program.steps[step].line().map(|line| &self.listing.lines[line].inst)
    }

    fn name(&self, program: &Program, variable: Variable) -> String {
        self.shape.function.virtual_names.name(program.unit(variable))
    }

    /// Blames the first statement from `step` on.
    fn locate_error(&self, program: &Program, step: usize, message: String) -> Impossible {
        let lines = program.steps[step..].iter().filter_map(|step| step.line());
        Impossible {
            source: lines.map(|line| self.listing.lines[line].inst.origin).find_map(|origin| origin.source()),
            message,
        }
    }
}

impl Impossible {
    fn of_function(message: String) -> Impossible {
        Impossible { source: None, message }
    }
}

impl From<Fault> for Impossible {
    fn from(fault: Fault) -> Impossible {
        Impossible { source: fault.source, message: fault.message.to_owned() }
    }
}

fn plural(file: RegFile) -> &'static str {
    match file {
        RegFile::Scalar => "SGPRs",
        RegFile::Accumulator => "AGPRs",
        _ => "VGPRs",
    }
}
