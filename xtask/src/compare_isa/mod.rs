//! `cargo xtask compare-isa`: holds the instruction parser, printer, encoder and decoder against LLVM's.

mod mutations;
mod quirks;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use wavesmith_asm::{Spelling, choose_spelling, format_instruction, parse_instruction};
use wavesmith_isa::{Arch, Instruction, Target, WaveSize};

use crate::isa::llvm::{self, Processor};
use crate::tools::Corpus;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    corpus: Corpus,
    /// More files of `text ; bytes` lines, each with its target's name in its own
    sweeps: Vec<PathBuf>,
    /// How many examples to show of each kind of difference
    #[arg(long, default_value_t = 5)]
    examples: usize,
    /// How many changed lines to put to both assemblers, for each target and wave size
    #[arg(long, default_value_t = 40_000)]
    mutants: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let mut differences = Differences::default();
    for arch in Arch::ALL {
        let corpus = arguments.corpus.directory.join(format!("isa/{}.txt", arch.name()));
        let own = arguments.sweeps.iter().filter(|path| path.to_string_lossy().contains(arch.name()));
        let mut sweeps = String::new();
        for path in own.chain([&corpus]) {
            sweeps +=
                &std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        let lines = sweeps
            .lines()
            .map(|line| sweep_line(line).with_context(|| format!("`{line}` is not `text ; bytes`")));
        let lines = lines.collect::<Result<Vec<_>>>()?;
        compare_encodings(Target::new(arch), &lines, &mut differences)?;
        for wave in [WaveSize::Wave32, WaveSize::Wave64].into_iter().filter(|&wave| arch.has_wave_size(wave))
        {
            let target = Target { wave, ..Target::new(arch) };
            let mut trials = mutations::plain_lines(target);
            let origins: Vec<_> =
                trials.iter().map(String::as_str).chain(lines.iter().map(|line| line.0)).collect();
            let mut mutator = mutations::Mutator::new(arguments.seed);
            let mutants: Vec<_> = (0..arguments.mutants).map(|_| mutator.mutant(&origins)).collect();
            // Dual instructions have the most rules between their registers, and sweeps reach few of them.
            let duals: Vec<_> = trials.iter().filter(|line| line.contains("::")).collect();
            let duals: Vec<_> =
                duals.iter().flat_map(|dual| [dual; 8]).map(|dual| mutator.crowded(dual)).collect();
            trials.extend(mutants.into_iter().chain(duals));
            compare_verdicts(target, &trials, &mut differences)?;
            println!("{} {wave:?}: {} known encodings, {} trials", arch.name(), lines.len(), trials.len());
        }
    }
    differences.report(arguments.examples)
}

fn sweep_line(line: &str) -> Option<(&str, Vec<u8>)> {
    let (text, hex) = line.split_once(" ; ")?;
    let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
    Some((text, bytes.collect::<Option<_>>()?))
}

/// Each line, which LLVM printed, must give its bytes, come back from them, and print as it is.
fn compare_encodings(target: Target, lines: &[(&str, Vec<u8>)], differences: &mut Differences) -> Result<()> {
    let mut respelled = Vec::new();
    for (text, bytes) in lines {
        let instruction = match parse_instruction(text, target) {
            Ok(instruction) => instruction,
            Err(error) => {
                differences.add(target, &format!("rejected: {}", error.message), text.to_string());
                continue;
            }
        };
        if encode(&instruction) != *bytes {
            differences.add(
                target,
                "other bytes",
                format!("{text}: {:02x?}, not {bytes:02x?}", encode(&instruction)),
            );
        } else if Instruction::decode(target, bytes) != Some(instruction) {
            let decoded =
                Instruction::decode(target, bytes).map(|decoded| format_instruction(&decoded, target));
            differences.add(target, "decodes differently", format!("{text}: {decoded:?}"));
        } else if format_instruction(&instruction, target) != *text {
            respelled.push((format_instruction(&instruction, target), text, bytes));
        }
    }
    let texts: Vec<_> = respelled.iter().map(|line| &line.0).collect();
    for ((own_result, text, bytes), verdict) in respelled.iter().zip(assemble(target, &texts)?) {
        let kind =
            if verdict.bytes() == Some(bytes) { "spelled differently" } else { "prints as other bytes" };
        differences.add(target, kind, format!("{text}: {own_result}"));
    }
    Ok(())
}

/// What LLVM takes, we must take to the same bytes. We may take more, but whatever we take must print as text
/// that LLVM turns into our bytes, and must come back from them.
fn compare_verdicts(target: Target, lines: &[String], differences: &mut Differences) -> Result<()> {
    let mut taken = Vec::new();
    for (line, verdict) in lines.iter().zip(assemble(target, lines)?) {
        match (parse_instruction(line, target), verdict) {
            _ if quirks::is_known(line, target) => {}
            (Err(error), llvm::Verdict::Encoded { text, bytes })
                if quirks::is_faithful(&text, &bytes, target)
                    && !quirks::is_stricter(line, &error.message) =>
            {
                differences.add(
                    target,
                    &format!("rejected: {}", without_names(&error.message)),
                    format!("{line} => {text}"),
                );
            }
            (Ok(own_result), llvm::Verdict::Encoded { bytes, .. }) if encode(&own_result) != bytes => {
                differences.add(
                    target,
                    "other bytes",
                    format!("{line}: {:02x?}, not {bytes:02x?}", encode(&own_result)),
                );
            }
            (Ok(own_result), _) => taken.push((line, own_result)),
            (Err(_), _) => {}
        }
    }
    let texts: Vec<_> = taken.iter().map(|(_, own_result)| format_instruction(own_result, target)).collect();
    for (((line, own_result), text), verdict) in taken.iter().zip(&texts).zip(assemble(target, &texts)?) {
        let bytes = encode(own_result);
        let comes_back = |decoded: Instruction| {
            encode(&decoded) == bytes && choose_spelling(&decoded, target) == Spelling::Standard
        };
        match verdict {
            llvm::Verdict::Rejected(why) if quirks::is_taken_later(&why, target) => {}
            llvm::Verdict::Rejected(why) => {
                differences.add(target, &format!("LLVM rejects our text: {why}"), format!("{line} => {text}"))
            }
            _ if verdict.bytes() != Some(&bytes) => {
                differences.add(target, "prints as other bytes", format!("{line} => {text}"))
            }
            _ if !Instruction::decode(target, &bytes).is_some_and(comes_back) => {
                differences.add(target, "does not decode", text.clone())
            }
            _ => {}
        }
    }
    Ok(())
}

/// Lets messages about different instructions count as one kind.
fn without_names(message: &str) -> String {
    message.split('`').step_by(2).collect::<Vec<_>>().join("_")
}

fn encode(instruction: &Instruction) -> Vec<u8> {
    let mut bytes = Vec::new();
    instruction.encode(&mut bytes);
    bytes
}

/// LLVM has two modes for 16-bit registers. A line that names no half may be meant for either.
fn assemble(target: Target, lines: &[impl AsRef<str>]) -> Result<Vec<llvm::Verdict>> {
    let wave = if target.wave == WaveSize::Wave64 { "+wavefrontsize64" } else { "+wavefrontsize32" };
    let in_mode = |mode, lines: &[&str]| {
        llvm::assemble(Processor { name: target.arch.name(), features: &format!("{mode},{wave}") }, lines)
    };
    let lines: Vec<_> = lines.iter().map(AsRef::as_ref).collect();
    let mut verdicts = in_mode("-real-true16", &lines)?;
    if target.subtarget().default_wave == WaveSize::Wave32 {
        let again = verdicts.iter_mut().zip(lines).filter(|(verdict, line)| {
            verdict.bytes().is_none() && (line.contains("16") || line.contains('.'))
        });
        let (rejected, lines): (Vec<_>, Vec<_>) = again.unzip();
        rejected.into_iter().zip(in_mode("+real-true16", &lines)?).for_each(|(old, new)| *old = new);
    }
    Ok(verdicts)
}

/// Examples by their kind.
#[derive(Default)]
struct Differences(BTreeMap<String, Vec<String>>);

impl Differences {
    fn add(&mut self, target: Target, kind: &str, example: String) {
        self.0.entry(format!("{} {kind}", target.arch.name())).or_default().push(example);
    }

    fn report(&self, examples: usize) -> Result<()> {
        for (kind, all) in &self.0 {
            println!("{kind} ({})", all.len());
            all.iter()
                .step_by(all.len().div_ceil(examples.max(1)))
                .for_each(|example| println!("    {example}"));
        }
        ensure!(self.0.is_empty(), "{} lines differ from LLVM", self.0.values().map(Vec::len).sum::<usize>());
        Ok(())
    }
}
