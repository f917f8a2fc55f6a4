//! Runs the passes on one function, between raise and finalize.

use wavesmith_ir::{Function, HiddenState, SourceId};

use crate::body::Body;
use crate::cleanup::store_scopes;
use crate::layout::{Layout, Sequence};
use crate::registry::{Pass, Properties, Run};
use crate::sync_kinds::Rebuild;
use crate::{finalize, loops, raise};

/// Raises the function, runs `options.passes` and finalizes it. `observe` sees the function after each stage.
pub fn optimize(
    function: &Function,
    options: &Options,
    mut observe: impl FnMut(Stage),
) -> Result<Function, Fault> {
    let pinned = pin_if_order_sensitive(function);
    let function = pinned.as_ref().unwrap_or(function);
    let rotates = !options.disables_pipelining
        && options.passes.iter().any(|pass| pass.has(Properties::SEARCHES_LOOPS));
    let (extended, peelable_loops) =
        rotates.then(|| loops::insert_peeling_blocks(function)).flatten().unzip();
    let mut work = Work::raise(extended.as_ref().unwrap_or(function), options.relax_waits, Rebuild::ALL)?;
    (work.body.limits, work.peelable_loops) = (options.limits, peelable_loops.unwrap_or_default());
    work.rotates = rotates;
    observe(Stage { name: RAISE, function: &|| work.snapshot() });
    for pass in &options.passes {
        if let Run::Raised(run) = pass.run {
            run(&mut work);
            observe(Stage { name: pass.name, function: &|| work.snapshot() });
        }
    }
    let layout = work.take_layout();
    let mut finished = finalize::emit(&work.body, layout, options.explain);
    store_scopes::widen_stores(&mut finished);
    observe(Stage { name: FINALIZE, function: &|| finished.clone() });
    for pass in &options.passes {
        if let Run::Finished(run) = pass.run {
            finished = run(finished);
            observe(Stage { name: pass.name, function: &|| finished.clone() });
        }
    }
    Ok(finished)
}

/// The function with every block pinned, if [`HiddenState::is_order_sensitive`] holds for it.
fn pin_if_order_sensitive(function: &Function) -> Option<Function> {
    HiddenState::detect_order_sensitivity(function).then(|| {
        let mut pinned = function.clone();
        pinned.blocks.iter_mut().for_each(|block| block.pinned = true);
        pinned
    })
}

/// The stages that always run.
pub const RAISE: &str = "raise";
pub const FINALIZE: &str = "finalize";

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub passes: Vec<&'static Pass>,
    /// No other wave depends on the input's waits, nops or order of memory accesses.
    pub relax_waits: bool,
    /// Give every wait and nop its reason, even one that the input wrote too.
    pub explain: bool,
    /// The search moves no instruction from one iteration of a loop to another.
    pub disables_pipelining: bool,
    /// What renaming must stay within.
    pub limits: crate::Limits,
}

/// A finished stage. Between raise and finalize the function has true VGPR numbers and no derived sync instructions.
pub struct Stage<'a> {
    pub name: &'static str,
    pub function: &'a dyn Fn() -> Function,
}

/// An error in the input that no padding can fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub source: Option<SourceId>,
    pub message: &'static str,
}

/// A function between raise and finalize.
pub(crate) struct Work<'a> {
    pub body: Body<'a>,
    /// Work may move from one iteration of a loop to another.
    pub rotates: bool,
    /// The loops whose first iteration can be peeled, in their order.
    pub peelable_loops: Vec<loops::PeelableLoop>,
    code: Code,
}

/// A pass that has worked out the sync instructions of its result leaves them for the next one.
enum Code {
    Bare(Sequence),
    Filled(Layout),
}

impl<'a> Work<'a> {
    pub(crate) fn raise(
        function: &'a Function,
        relax_waits: bool,
        rebuild: Rebuild,
    ) -> Result<Work<'a>, Fault> {
        let (body, sequence) = raise::raise(function, relax_waits, rebuild)?;
        Ok(Work { body, rotates: false, peelable_loops: Vec::new(), code: Code::Bare(sequence) })
    }

    pub(crate) fn set_sequence(&mut self, sequence: Sequence) {
        self.code = Code::Bare(sequence);
    }

    pub(crate) fn sequence(&self) -> &Sequence {
        match &self.code {
            Code::Bare(sequence) | Code::Filled(Layout { sequence, .. }) => sequence,
        }
    }

    pub(crate) fn set_layout(&mut self, layout: Layout) {
        self.code = Code::Filled(layout);
    }

    /// The current order with its sync instructions. The caller must put some order back.
    pub(crate) fn take_layout(&mut self) -> Layout {
        match std::mem::replace(&mut self.code, Code::Bare(Sequence::default())) {
            Code::Bare(sequence) => finalize::fill_gaps(&mut self.body, sequence),
            Code::Filled(layout) => layout,
        }
    }

    fn snapshot(&self) -> Function {
        finalize::emit_bare(&self.body, self.sequence())
    }
}
