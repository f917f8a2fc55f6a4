//! Runs random programs through `opt` at each level, with the checker and the proof as oracles.

mod allocation;
mod dialect;
mod generator;

use std::panic::{self, AssertUnwindSafe};

use anyhow::ensure;
use wavesmith::{
    Arch, Diagnostic, Module, OptimizeOptions, ReadOptions, Severity, VerifyOptions, WriteOptions,
};

use generator::Part;
pub(crate) use generator::Program;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// How many programs to try
    #[arg(long, default_value_t = 10_000)]
    count: usize,
    /// The seed of the first; the others follow it
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Pass over the seeds of other targets
    #[arg(long, value_delimiter = ',', value_parser = |name: &str| Arch::from_name(name).ok_or("no such target"))]
    arch: Vec<Arch>,
    /// Stop after this many failures
    #[arg(long, default_value_t = 5)]
    failures: usize,
    #[command(flatten)]
    rigour: Rigour,
    /// Print the programs and try none
    #[arg(long)]
    print: bool,
}

#[derive(Clone, Copy, clap::Args)]
struct Rigour {
    /// Also report each rewrite that `opt` gives up because it is rejected
    #[arg(long)]
    strict: bool,
    /// Try -O3 and the allocator, which take most of the time, this many times less often
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    thin: u64,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let is_selected =
        |&seed: &u64| arguments.arch.is_empty() || arguments.arch.contains(&generator::arch_of(seed));
    let seeds = (arguments.seed..).filter(is_selected).take(arguments.count);
    if arguments.print {
        seeds.for_each(|seed| print!("{}", Program::new(seed).whole));
        return Ok(());
    }
    // A panic is reported with its program, and shrinking would repeat it many times.
    panic::set_hook(Box::new(|_| ()));
    let failures = failures(seeds, arguments.rigour)
        .take(arguments.failures)
        .inspect(|failure| eprintln!("{failure}"))
        .count();
    ensure!(failures == 0, "{failures} programs failed");
    println!("{} programs were optimized, checked and proved", arguments.count);
    Ok(())
}

/// Each failure, with its program shrunk.
fn failures(seeds: impl Iterator<Item = u64>, rigour: Rigour) -> impl Iterator<Item = String> {
    seeds.filter_map(move |seed| {
        let validate = |program: &Part| validate(program, seed, rigour);
        let program = Program::new(seed).whole;
        let kind = validate(&program).err()?.kind;
        let small = shrunk(program, &|program| validate(program).is_err_and(|failure| failure.kind == kind));
        let Failure { report, .. } = validate(&small).err()?;
        Some(format!("==== seed {seed}: {report}\n---- program\n{small}"))
    })
}

struct Failure {
    /// The same for failures that likely have one cause.
    kind: String,
    report: String,
}

impl Failure {
    fn new(stage: &str, diagnostic: &Diagnostic, listing: &[u8]) -> Failure {
        let words = diagnostic.message.split(' ').filter(|word| word.chars().all(char::is_alphabetic));
        let kind = format!("{:?} {}", diagnostic.rule, words.collect::<String>());
        let report =
            format!("{stage}\n{}{}", wavesmith::render(diagnostic), String::from_utf8_lossy(listing));
        Failure { kind, report }
    }
}

fn validate(program: &Part, seed: u64, rigour: Rigour) -> Result<(), Failure> {
    let (is_strict, is_picked) = (rigour.strict, (seed / 32).is_multiple_of(rigour.thin));
    let text = program.to_string().into_bytes();
    let relax_waits = seed.is_multiple_of(7);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let fixed = validate_level(&text, 1, relax_waits, is_strict)?;
        validate_level(&text, 2, relax_waits, is_strict)?;
        if is_picked && seed % 32 < 4 || is_strict {
            validate_level(&text, 3, relax_waits, is_strict)?;
        }
        if is_picked && seed % 16 >= 12 || is_strict {
            allocation::validate(&text, seed)?;
        }
        // This input has exact waits, as a compiler's output has.
        validate_level(&fixed, 2, false, is_strict).map(drop)
    }));
    outcome.unwrap_or_else(|payload| {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        let report = format!("panic: {}", message.unwrap_or_default());
        Err(Failure { kind: report.replace(|character: char| character.is_ascii_digit(), ""), report })
    })
}

/// Optimizes `text`, and validates what is written as a user would: read back from the text.
fn validate_level(text: &[u8], level: u8, relax_waits: bool, is_strict: bool) -> Result<Vec<u8>, Failure> {
    let stage = |step: &str| format!("-O{level}{}: {step}", if relax_waits { " --relax-waits" } else { "" });
    let read = |name: &str, text: &[u8]| -> Result<Module, Failure> {
        let module = wavesmith::read(name, text.to_vec(), &ReadOptions::default());
        module.map_err(|errors| Failure::new(&stage(&format!("reading the {name}")), &errors[0], text))
    };
    let input = read("input", text)?;
    let mut module = input.clone();
    let options = OptimizeOptions { relax_waits, ..OptimizeOptions::level(level) };
    let complaints = wavesmith::optimize(&mut module, &options).map_or_else(
        |errors| errors,
        |done| if is_strict { [done.warnings, done.notes].concat() } else { done.warnings },
    );
    if let Some(complaint) = complaints.first() {
        return Err(Failure::new(&stage("opt"), complaint, text));
    }
    let written = wavesmith::write(&module, &WriteOptions::default());
    let output = read("output", &written)?;
    let proof =
        wavesmith::verify(&input, &output, &VerifyOptions { relax_waits, ..VerifyOptions::default() });
    // The proof's only note says that the output still has a hazard.
    match proof.diagnostics.iter().max_by_key(|diagnostic| diagnostic.severity == Severity::Error) {
        Some(diagnostic) => Err(Failure::new(&stage("the written text"), diagnostic, &written)),
        None => Ok(written),
    }
}

/// Drops parts, and replaces regions by their bodies, for as long as the program still fails.
fn shrunk(mut program: Part, fails: &impl Fn(&Part) -> bool) -> Part {
    let mut index = 0;
    let mut has_shrunk = false;
    loop {
        let candidates = [false, true].map(|keeps_body| {
            let mut smaller = program.clone();
            remove(&mut smaller, &mut index.clone(), keeps_body).then_some(smaller)
        });
        if candidates[0].is_none() {
            if !std::mem::take(&mut has_shrunk) {
                return program;
            }
            index = 0;
        } else if let Some(smaller) = candidates.into_iter().flatten().find(fails) {
            (program, has_shrunk) = (smaller, true);
        } else {
            index += 1;
        }
    }
}

/// Removes the part below `parent` with this number in preorder, if there are so many.
fn remove(parent: &mut Part, number: &mut usize, keeps_body: bool) -> bool {
    for index in 0..parent.body.len() {
        if *number == 0 {
            let body = if keeps_body { std::mem::take(&mut parent.body[index].body) } else { Vec::new() };
            parent.body.splice(index..=index, body);
            return true;
        }
        *number -= 1;
        if remove(&mut parent.body[index], number, keeps_body) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    #[test]
    fn random_programs_come_out_hazard_free_and_proved() {
        let failures =
            super::failures(0..600, super::Rigour { strict: false, thin: 1 }).take(3).collect::<Vec<_>>();
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}
