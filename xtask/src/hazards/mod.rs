//! Holds the hazard checker against LLVM: what LLVM compiled must check clean, and must stop doing so when
//! any wait or nop is taken out of it.

mod mutants;
mod random;
mod survivors;

use std::collections::BTreeMap;
use std::fs;
use wavesmith_isa::Features;

use anyhow::{Result, anyhow, ensure};
use wavesmith::{Arch, Hazard, Module, ReadOptions};
use wavesmith_check::{Finding, check_function};

use crate::tools::Corpus;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    corpus: Corpus,
    /// Compare this architecture alone
    #[arg(long, value_parser = Arch::parse)]
    arch: Option<Arch>,
    /// In place of the corpus, take this many random programs that llc has padded, and only report
    #[arg(long, value_name = "COUNT")]
    random: Option<usize>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Show each finding and each surviving mutant
    #[arg(long)]
    verbose: bool,
}

/// Where LLVM is wrong in the corpus: the kernel, the rule, how often, and why.
const LLVM_FAULTS: &[(&str, &str, usize, &str)] = &[
    ("gfx942/clang_atomics.s", "write-back", 2, UNCOUNTED_WRITE_BACK),
    ("gfx950/clang_atomics.s", "write-back", 2, UNCOUNTED_WRITE_BACK),
    ("gfx942/clang_stencil.s", "soft-clause", 2, LONG_CLAUSE),
    ("gfx950/clang_stencil.s", "soft-clause", 2, LONG_CLAUSE),
    (
        "gfx1250/triton_attention_bf16_d128_causal.s",
        "wmma-result",
        1,
        "LLVM counts two async copies as VALU slots",
    ),
];
const UNCOUNTED_WRITE_BACK: &str =
    "LLVM 22 does not count buffer_wbl2 in vmcnt, so it drops the wait after it";
const LONG_CLAUSE: &str = "LLVM looks back only a few instructions, and this run of loads is longer";

#[derive(Default)]
struct Tally {
    /// By kernel and rule.
    findings: BTreeMap<(String, &'static str), usize>,
    reported: usize,
    survivors: BTreeMap<survivors::Kind, usize>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let mut failures = Vec::new();
    for arch in Arch::ALL.into_iter().filter(|&arch| arguments.arch.is_none_or(|only| only == arch)) {
        let mut tally = Tally::default();
        for (name, text) in inputs(arguments, arch)? {
            let options = ReadOptions { arch: Some(arch), ..ReadOptions::default() };
            let module = wavesmith::read(&name, text, &options)
                .map_err(|errors| anyhow!("{}", wavesmith::render(&errors[0])))?;
            tally.add(&name, &module, arguments);
        }
        tally.print(arch);
        failures.extend(tally.failures(arch));
    }
    ensure!(failures.is_empty() || arguments.random.is_some(), "{}", failures.join("\n"));
    Ok(())
}

fn inputs(arguments: &Arguments, arch: Arch) -> Result<Vec<(String, Vec<u8>)>> {
    let Some(count) = arguments.random else {
        let read = |path: std::path::PathBuf| {
            Ok((
                format!("{}/{}", arch.name(), path.file_name().unwrap_or_default().display()),
                fs::read(path)?,
            ))
        };
        return arguments.corpus.kernels(arch.name())?.into_iter().map(read).collect();
    };
    let modes = [false, true].into_iter().filter(|&is_expert| !is_expert || arch.has(Features::EXPERT_MODE));
    let generate = |is_expert| {
        let text = random::padded_by_llvm(arch, count, arguments.seed, is_expert)?;
        let name = format!("random-{}{}.s", arch.name(), if is_expert { "-expert" } else { "" });
        let path = crate::tools::project_root().join("target").join(name);
        fs::write(&path, &text)?;
        Ok((path.display().to_string(), text))
    };
    modes.map(generate).collect()
}

impl Tally {
    fn add(&mut self, name: &str, module: &Module, arguments: &Arguments) {
        let (verbose, skips_faulty) = (arguments.verbose, arguments.random.is_some());
        for function in &module.functions {
            let known = check_function(function);
            for finding in &known {
                *self.findings.entry((name.to_owned(), finding.rule)).or_default() += 1;
                if verbose {
                    print!("{}", wavesmith::render(&Hazard::new(module, function, finding).diagnostic));
                }
            }
            let summary = |findings: &[Finding]| {
                Vec::from_iter(findings.iter().map(|finding| (finding.rule, finding.fix)))
            };
            // After a finding the checker assumes its fix, which may stand in for what a mutant lacks.
            if skips_faulty && !known.is_empty() {
                continue;
            }
            for mutant in mutants::of(function) {
                if summary(&check_function(&mutant.function)) != summary(&known) {
                    self.reported += 1;
                    continue;
                }
                let kind = survivors::classify(function, &mutant);
                *self.survivors.entry(kind).or_default() += 1;
                if let Some(source) = function.code[mutant.position].origin.source().filter(|_| verbose) {
                    println!(
                        "{name}:{}: {:?} survives: {kind:?}",
                        module.file_and_line(source).1,
                        mutant.counter
                    );
                }
            }
        }
    }

    fn print(&self, arch: Arch) {
        let survived: usize = self.survivors.values().sum();
        println!("{}: {} of {} mutants reported", arch.name(), self.reported, self.reported + survived);
        for (kind, count) in &self.survivors {
            println!("{count:>7} survive: {}", kind.explanation());
        }
        for ((name, rule), count) in &self.findings {
            let known = LLVM_FAULTS.iter().find(|fault| (fault.0, fault.1) == (name, rule));
            println!("{count:>7} {rule} in {name}: {}", known.map_or("unexplained", |fault| fault.3));
        }
    }

    fn failures(&self, arch: Arch) -> Vec<String> {
        let own = LLVM_FAULTS.iter().filter(|fault| fault.0.starts_with(arch.name()));
        let expected =
            BTreeMap::from_iter(own.map(|&(name, rule, count, _)| ((name.to_owned(), rule), count)));
        let mut failures = Vec::new();
        if self.findings != expected {
            failures.push(format!("{}: the findings are not those that are known of LLVM", arch.name()));
        }
        if let Some(count) = self.survivors.get(&survivors::Kind::Unexplained) {
            failures.push(format!("{}: {count} mutants survive for no known reason", arch.name()));
        }
        failures
    }
}
