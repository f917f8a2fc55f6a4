//! Optimizes a module's functions. Every result passes the hazard checker and translation validation.

mod allocation;
mod fallback;
mod shared_code;
mod summary;
mod validation;

use std::time::{Duration, Instant};

use wavesmith_asm::WriteOptions;
use wavesmith_check::Boundaries;
use wavesmith_ir::{Diagnostic, Function, Module, Severity};
use wavesmith_passes::{Limits, Pass, Stage};

use shared_code::Policy;
pub use summary::{Change, Summary};

/// How [`optimize`] works. Start from [`OptimizeOptions::level`].
#[derive(Clone, Debug)]
pub struct OptimizeOptions {
    /// What runs between raise and finalize; see [`Pass::of_level`].
    pub passes: Vec<&'static Pass>,
    /// No other wave depends on the input's waits, nops or order of memory accesses.
    pub relax_waits: bool,
    /// Record a reason for every wait and nop, for [`WriteOptions::explain`] to print.
    pub explain: bool,
    /// The registers that each function must fit into.
    pub limits: Limits,
    /// Leave every function but this one as it is, unless it has virtual registers.
    pub only: Option<String>,
    /// The stages after which to list the module.
    pub print_after: Vec<String>,
    /// How many threads may share the functions.
    pub threads: usize,
}

impl OptimizeOptions {
    /// The options of `-O1`, `-O2` or `-O3`.
    pub fn level(level: u8) -> OptimizeOptions {
        let passes = Pass::of_level(level);
        OptimizeOptions {
            passes,
            relax_waits: false,
            explain: false,
            limits: Limits::default(),
            only: None,
            print_after: Vec::new(),
            threads: 1,
        }
    }

    fn is_selected(&self, function: &Function) -> bool {
        self.only.as_ref().is_none_or(|only| *only == function.name) || function.has_virtual_registers()
    }
}

/// The diagnostics and statistics of an optimization.
#[derive(Clone, Debug, Default)]
pub struct Optimized {
    /// Exactly one for each function that was left unchanged.
    pub warnings: Vec<Diagnostic>,
    /// One for each function that fell back to fewer transformations because its equivalence check failed.
    pub notes: Vec<Diagnostic>,
    /// Of the functions that were optimized.
    pub summary: Summary,
    /// The time that each stage took, over all functions.
    pub times: Vec<(&'static str, Duration)>,
    /// The module after each stage of [`OptimizeOptions::print_after`].
    pub listings: Vec<(&'static str, Vec<u8>)>,
}

/// Optimizes `module` in place. On errors it is unchanged.
pub fn optimize(module: &mut Module, options: &OptimizeOptions) -> Result<Optimized, Vec<Diagnostic>> {
    let indices: Vec<usize> =
        (0..module.functions.len()).filter(|&index| options.is_selected(&module.functions[index])).collect();
    let boundaries = Boundaries::new(module);
    let context = Context { module, boundaries: &boundaries, policy: Policy::Optimize, options };
    let mut outcomes = optimize_functions(context, &indices);
    let shared_code_result = validate_shared_code(context, &indices, &mut outcomes);
    let diagnostics = outcomes.iter().filter_map(|outcome| outcome.result.as_ref().err()).flatten();
    let (errors, warnings): (Vec<_>, Vec<_>) = diagnostics
        .map(|diagnostic| diagnostic.clone().resolved(module))
        .partition(|diagnostic| diagnostic.severity == Severity::Error);
    if !errors.is_empty() {
        return Err(errors);
    }
    shared_code_result.map_err(|error| vec![error.resolved(module)])?;
    let mut optimized = Optimized {
        warnings,
        listings: print_snapshots(module, &indices, &outcomes),
        ..Optimized::default()
    };
    for (index, outcome) in indices.into_iter().zip(outcomes) {
        outcome.times.into_iter().for_each(|(stage, time)| add_time(&mut optimized.times, stage, time));
        if let Ok(proved) = outcome.result {
            optimized.notes.extend(proved.fallback_note.map(|note| note.resolved(module)));
            module.functions[index] = proved.function;
            optimized.summary.add(&proved.summary);
        }
    }
    Ok(optimized)
}

/// What the optimization of each function reads.
#[derive(Clone, Copy)]
struct Context<'a> {
    module: &'a Module,
    boundaries: &'a Boundaries,
    policy: Policy,
    options: &'a OptimizeOptions,
}

/// Validates the traces across shared code. If that fails, optimizes the shared functions again with a stricter policy.
fn validate_shared_code(
    context: Context,
    indices: &[usize],
    outcomes: &mut [Outcome],
) -> Result<(), Diagnostic> {
    let Context { module, boundaries, options, .. } = context;
    let mut result = Ok(());
    for policy in [Policy::Optimize, Policy::Pin, Policy::LeaveUnchanged] {
        let mut functions: Vec<_> = module.functions.iter().map(|_| None).collect();
        for (&index, slot) in indices.iter().zip(outcomes.iter_mut()) {
            if policy != Policy::Optimize && boundaries.get(index).is_shared {
                *slot = optimize_function(Context { policy, ..context }, index);
            }
            functions[index] = slot.result.as_mut().ok().map(|proved| &mut proved.function);
        }
        if policy == Policy::Pin {
            crate::check::fix_traces(module, boundaries, &mut functions, &[]);
        }
        let functions: Vec<Option<&Function>> = functions.iter().map(Option::as_deref).collect();
        result = shared_code::validate_traces(module, boundaries, &functions, policy, options);
        if result.is_ok() {
            return allocation::check_callers(module, &functions);
        }
    }
    result
}

struct Outcome {
    result: Result<validation::Proved, Vec<Diagnostic>>,
    times: Vec<(&'static str, Duration)>,
    snapshots: Vec<(&'static str, Function)>,
}

/// Below this many instructions a thread costs more than it saves.
const INSTRUCTIONS_PER_THREAD: usize = 4096;

fn optimize_functions(context: Context, indices: &[usize]) -> Vec<Outcome> {
    let Context { module, options, .. } = context;
    let run = |indices: &[usize]| {
        indices.iter().map(|&index| optimize_function(context, index)).collect::<Vec<_>>()
    };
    let instructions: usize = indices.iter().map(|&index| module.functions[index].code.len()).sum();
    let threads = options.threads.min(indices.len()).min(instructions / INSTRUCTIONS_PER_THREAD);
    if threads <= 1 {
        return run(indices);
    }
    std::thread::scope(|scope| {
        let workers: Vec<_> =
            indices.chunks(indices.len().div_ceil(threads)).map(|chunk| scope.spawn(|| run(chunk))).collect();
        workers
            .into_iter()
            .flat_map(|chunk| chunk.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

fn optimize_function(context: Context, index: usize) -> Outcome {
    let (mut times, mut snapshots) = (Vec::new(), Vec::new());
    let mut started = Instant::now();
    let mut observe = |stage: Stage| {
        times.push((stage.name, started.elapsed()));
        if context.options.print_after.iter().any(|name| name == stage.name) {
            snapshots.push((stage.name, (stage.function)()));
        }
        started = Instant::now();
    };
    let result = validation::optimize_and_validate(context, index, &mut observe);
    Outcome { result, times, snapshots }
}

fn add_time(times: &mut Vec<(&'static str, Duration)>, stage: &'static str, time: Duration) {
    match times.iter_mut().find(|(name, _)| *name == stage) {
        Some((_, total)) => *total += time,
        None => times.push((stage, time)),
    }
}

fn print_snapshots(module: &Module, indices: &[usize], outcomes: &[Outcome]) -> Vec<(&'static str, Vec<u8>)> {
    let stages = outcomes.iter().map(|outcome| &outcome.snapshots).max_by_key(|snapshots| snapshots.len());
    let list = |(number, &(stage, _)): (usize, &(&'static str, Function))| {
        let mut staged = module.clone();
        for (&index, outcome) in indices.iter().zip(outcomes) {
            if let Some((_, function)) = outcome.snapshots.get(number) {
                staged.functions[index] = function.clone();
            }
        }
        (stage, wavesmith_asm::write(&staged, &WriteOptions { canonical: true, ..WriteOptions::default() }))
    };
    stages.into_iter().flatten().enumerate().map(list).collect()
}
