//! Tries the proof on the corpus: it must accept every output of `opt` and every variant, and a mutant only if
//! an interpreter finds it harmless.

mod interpreter;
mod mutants;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs;

use anyhow::{anyhow, ensure};
use fastrand::Rng;
use wavesmith::{Arch, Function, Module, OptimizeOptions, ReadOptions, VerifyOptions, WriteOptions};
use wavesmith_check::{Prepared, ProofOptions, verify_function};
use wavesmith_isa::Traits;

use crate::programs::Program;
use crate::tools::Corpus;
use interpreter::Trace;

/// How many inputs the interpreter tries on a mutant that the proof accepts.
const RUNS: u64 = 12;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    corpus: Corpus,
    /// The most mutants of each kind for one function
    #[arg(long, default_value_t = 12)]
    mutants: usize,
    /// How many random programs to mutate as well
    #[arg(long, default_value_t = 1000)]
    programs: u64,
}

#[derive(Default)]
struct Tally {
    /// By kind: how many the proof accepted and rejected.
    counts: BTreeMap<String, [usize; 2]>,
    faults: Vec<String>,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let mut tally = Tally::default();
    for arch in Arch::ALL {
        for path in arguments.corpus.kernels(arch.name())? {
            let module = read(&path.display().to_string(), fs::read(&path)?)?;
            tally.try_outputs(&module)?;
            for function in &module.functions {
                let plain = mutants::without_banks(&Prepared::new(function));
                tally.try_variants(&module, function, &plain);
                tally.try_mutants(&module, &plain, 0, arguments.mutants);
            }
        }
    }
    tally.try_programs(arguments.programs)?;
    println!("{:<40} {:>9} {:>9}", "", "accepted", "rejected");
    for (kind, [accepted, rejected]) in &tally.counts {
        println!("{kind:<40} {accepted:>9} {rejected:>9}");
    }
    ensure!(tally.faults.is_empty(), "{}", tally.faults.join("\n"));
    println!("Each accepted mutant behaves as its original on {RUNS} random inputs.");
    Ok(())
}

fn read(name: &str, text: Vec<u8>) -> anyhow::Result<Module> {
    wavesmith::read(name, text, &ReadOptions::default())
        .map_err(|errors| anyhow!("{}", wavesmith::render(&errors[0])))
}

impl Tally {
    fn count(&mut self, kind: String, is_accepted: bool) {
        self.counts.entry(kind).or_default()[usize::from(!is_accepted)] += 1;
    }

    fn try_outputs(&mut self, module: &Module) -> anyhow::Result<()> {
        for level in 0..=3 {
            let mut optimized = module.clone();
            let mut complaints = match level {
                0 => Vec::new(),
                _ => wavesmith::optimize(&mut optimized, &OptimizeOptions::level(level))
                    .map_or_else(|errors| errors, |done| [done.warnings, done.notes].concat()),
            };
            let output = read("output", wavesmith::write(&optimized, &WriteOptions::default()))?;
            let proof = wavesmith::verify(module, &output, &VerifyOptions::default());
            if !proof.is_equivalent() {
                complaints.extend(proof.diagnostics);
            }
            self.count(format!("output: -O{level}"), complaints.is_empty());
            let describe =
                |complaint| format!("{} at -O{level}: {}", module.name(), wavesmith::render(complaint));
            self.faults.extend(complaints.iter().map(describe));
        }
        Ok(())
    }

    /// `plain` is `function` without its bank switches.
    fn try_variants(&mut self, module: &Module, function: &Function, plain: &Function) {
        let prepared = Prepared::new(plain);
        let unpaired = ("unpaired", [function.clone(), mutants::unpaired(&prepared)]);
        for (kind, pair) in
            [unpaired].into_iter().chain(mutants::renamed(&prepared).map(|pair| ("renamed", pair)))
        {
            let [original, variant] = pair.each_ref().map(Prepared::new);
            for (before, after) in [(&original, &variant), (&variant, &original)] {
                let proof = verify_function(before, after, &ProofOptions::default());
                self.count(format!("variant: {kind}"), proof.is_ok());
                if let Err(difference) = proof {
                    let place = place(module, before.function, difference.positions[0].unwrap_or(0));
                    self.faults.push(format!("{place}: the {kind} variant is rejected: {difference}"));
                }
            }
        }
    }

    /// Mutates the instructions from `first` on.
    fn try_mutants(&mut self, module: &Module, function: &Function, first: usize, most: usize) {
        let original = Prepared::new(function);
        let mut random = Rng::with_seed(function.code.len() as u64);
        let mut positions: Vec<usize> = (first..function.code.len()).collect();
        let witness = Witness::new(&original);
        for &(kind, mutation) in mutants::MUTATIONS {
            random.shuffle(&mut positions);
            let mutants = positions
                .iter()
                .filter_map(|&at| Some((at, mutants::mutate(&original, mutation, at, &mut random)?)));
            for (position, mutant) in mutants.take(most) {
                let mutant = Prepared::new(&mutant);
                let is_accepted = verify_function(&original, &mutant, &ProofOptions::default()).is_ok();
                self.count(format!("mutant: {kind}"), is_accepted);
                if is_accepted && !witness.agrees_with(&mutant, kind == mutants::DROPPED_WAIT) {
                    self.faults.push(format!(
                        "{}: a harmful mutant is accepted: {kind}",
                        place(module, function, position)
                    ));
                }
            }
        }
    }

    fn try_programs(&mut self, count: u64) -> anyhow::Result<()> {
        for seed in 0..count {
            let nest = if (seed / 4).is_multiple_of(5) { skipped_nest() } else { String::new() };
            let text = Program::new(seed).whole.to_string();
            let start = if text.contains("subject:\n") { "subject:\n" } else { ".text\n" };
            let text = text.replacen(start, &format!("{start}{nest}"), 1);
            let mut module = read(&format!("program {seed}"), text.into_bytes())?;
            let first = nest.lines().filter(|line| !line.ends_with(':')).count();
            // The interpreter takes any two LDS accesses to alias.
            module.functions.iter_mut().for_each(|function| function.tokens.clear());
            module.functions.iter().for_each(|function| self.try_mutants(&module, function, first, 4));
        }
        Ok(())
    }
}

/// So many values merge in this that the proof of a function which has it goes segment by segment.
fn skipped_nest() -> String {
    const DEPTH: usize = 160;
    let headers = (0..DEPTH).map(|level| format!(".Lnest{level}:\ns_cmp_eq_u32 s4, s5\n"));
    let writes = (0..48).map(|register| format!("v_not_b32 v{register}, v0\n"));
    let latches = (0..DEPTH).rev().map(|level| format!("s_cbranch_scc1 .Lnest{level}\n"));
    format!("s_branch .Lpast\n{}s_endpgm\n.Lpast:\n", String::from_iter(headers.chain(writes).chain(latches)))
}

/// What the interpreter makes of a function.
struct Witness<'a> {
    original: &'a Prepared<'a>,
    traces: OnceCell<Vec<Trace>>,
}

impl<'a> Witness<'a> {
    fn new(original: &'a Prepared<'a>) -> Witness<'a> {
        Witness { original, traces: OnceCell::new() }
    }

    fn agrees_with(&self, other: &Prepared, in_waits_too: bool) -> bool {
        let needs_whole_wave = self.original.code.iter().any(|inst| inst.is(Traits::MATRIX));
        let run = |prepared, seed| interpreter::run(prepared, seed, needs_whole_wave);
        let traces = self.traces.get_or_init(|| (0..RUNS).map(|seed| run(self.original, seed)).collect());
        traces.iter().zip(0..).all(|(expected, seed)| {
            let trace = run(other, seed);
            if in_waits_too { trace == *expected } else { trace.has_the_effects_of(expected) }
        })
    }
}

fn place(module: &Module, function: &Function, position: usize) -> String {
    let source = function.code.get(position).and_then(|inst| inst.origin.source());
    let (file, line) = source.map_or((module.name(), 0), |source| module.file_and_line(source));
    format!("{file}:{line}")
}

#[cfg(test)]
mod tests {
    use super::Tally;

    #[test]
    fn only_harmless_mutants_of_random_programs_are_accepted() {
        let mut tally = Tally::default();
        tally.try_programs(120).unwrap();
        assert!(tally.faults.is_empty(), "{}", tally.faults.join("\n"));
        assert!(tally.counts.values().all(|[_, rejected]| *rejected > 0), "{:?}", tally.counts);
    }
}
