//! Takes the corpus through `.stir` and back, and runs StinkyTofu's own tests against `stinkytofu-opt`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};

use crate::tools::{self, Corpus, output_of};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    corpus: Corpus,
    /// The Cargo profile to build with
    #[arg(long, default_value = "dev")]
    profile: String,
}

const ARCHS: [&str; 4] = ["gfx1250", "gfx950", "gfx942", "gfx1201"];

/// The tests of classes A and B that must fail, and why.
const EXCEPTIONS: &[(&str, &str)] = &[
    (
        "InsertCoexecHazardPass_test.stir",
        "unsafe: it wants no v_nop between a transcendental and its VALU reader, nor for a WMMA result that is \
         read two WMMAs later",
    ),
    (
        "waitcnt_insertion_loop_carried_local_prefix.stir",
        "unsafe: it wants no wait before an LDS load overwrites the last iteration's pending result",
    ),
    ("dead_code_elimination_live_defs.s", "invalid: gfx1250 has no `lds` buffer loads"),
];

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let (corpus, scratch) = (&arguments.corpus, tempfile::tempdir()?);
    let round_trip =
        RoundTrip { wavesmith: tools::build_wavesmith(&arguments.profile)?, directory: scratch.path() };
    let mut failures = Vec::new();
    for arch in ARCHS {
        let kernels = corpus.kernels(arch)?;
        let results = kernels.iter().map(|kernel| {
            round_trip.keeps_object(corpus, kernel).with_context(|| kernel.display().to_string())
        });
        failures.extend(results.chain([round_trip.keeps_instructions(corpus, arch)]).filter_map(Result::err));
        println!("{arch}: {} kernels and every sample instruction went through .stir", kernels.len());
    }
    failures.extend(upstream_tests(corpus, &round_trip.wavesmith)?);
    failures.iter().for_each(|failure| eprintln!("{failure:#}"));
    ensure!(failures.is_empty(), "{} comparisons failed", failures.len());
    Ok(())
}

struct RoundTrip<'a> {
    wavesmith: PathBuf,
    directory: &'a Path,
}

impl RoundTrip<'_> {
    fn convert(&self, input: &Path, flags: &[&str], output: &str) -> anyhow::Result<PathBuf> {
        let output = self.directory.join(output);
        output_of(
            Command::new(&self.wavesmith).args(["opt", "-O0"]).args(flags).arg(input).arg("-o").arg(&output),
        )?;
        Ok(output)
    }

    fn there_and_back(&self, input: &Path, flags: &[&str]) -> anyhow::Result<PathBuf> {
        let stir = self.convert(input, flags, "there.stir")?;
        self.convert(&stir, flags, "back.s")
    }

    fn keeps_object(&self, corpus: &Corpus, kernel: &Path) -> anyhow::Result<()> {
        let assemble = |source: &Path| {
            let object = self.directory.join("kernel.o");
            output_of(corpus.tool("llvm_assemble.py").arg(source).arg(&object))?;
            anyhow::Ok(fs::read(object)?)
        };
        ensure!(
            assemble(kernel)? == assemble(&self.there_and_back(kernel, &[])?)?,
            "the object's bytes changed"
        );
        let text = fs::read_to_string(self.directory.join("there.stir"))?;
        let untyped =
            text.split("\"TEXTBLOCK\", \"").skip(1).find(|block| block.starts_with(char::is_alphabetic));
        ensure!(
            untyped.is_none(),
            "kept as text: {}",
            untyped.and_then(|block| block.lines().next()).unwrap_or_default()
        );
        Ok(())
    }

    fn keeps_instructions(&self, corpus: &Corpus, arch: &str) -> anyhow::Result<()> {
        let samples = fs::read_to_string(corpus.directory.join("isa").join(format!("{arch}.txt")))?;
        let lines = samples.lines().filter_map(|line| {
            Some(format!("{}\n", line.rsplit_once(';').filter(|_| !line.starts_with(['#', ';']))?.0))
        });
        let listing = self.directory.join("samples.s");
        fs::write(&listing, lines.collect::<String>())?;
        let canonical = |input: &Path| {
            anyhow::Ok(fs::read_to_string(self.convert(
                input,
                &["--arch", arch, "--canonical"],
                "canonical.s",
            )?)?)
        };
        let (before, after) =
            (canonical(&listing)?, canonical(&self.there_and_back(&listing, &["--arch", arch])?)?);
        let instructions = |text: &str| {
            Vec::from_iter(
                text.lines().map(|line| line.trim().to_owned()).filter(|line| !line.ends_with(':')),
            )
        };
        let (before, after) = (instructions(&before), instructions(&after));
        let changed: Vec<_> = before.iter().zip(&after).filter(|(old, new)| old != new).collect();
        ensure!(
            changed.is_empty() && before.len() == after.len(),
            "{arch}: {} changed, such as {:#?}",
            changed.len(),
            &changed[..changed.len().min(5)]
        );
        Ok(())
    }
}

/// Class C holds StinkyTofu's own heuristics and spellings, so it is only counted.
fn upstream_tests(corpus: &Corpus, wavesmith: &Path) -> anyhow::Result<Vec<anyhow::Error>> {
    let directory = corpus.directory.join("stinkytofu");
    let index = fs::read_to_string(directory.join("INDEX.tsv"))?;
    let command = format!("'{}' stinkytofu-opt", wavesmith.display());
    let (mut failures, mut outcomes) = (Vec::new(), Vec::new());
    for row in index.lines().skip(1) {
        let (name, class) =
            row.split_once('\t').map(|(name, rest)| (name, &rest[..1])).context("a short row")?;
        let result = corpus.tool("stinkytofu_check.py").arg(&command).arg(directory.join(name)).output()?;
        let passed = result.status.success();
        match EXCEPTIONS.iter().find(|exception| exception.0 == name) {
            Some(_) if passed => {
                failures.push(anyhow::anyhow!("{name} is listed as an exception, but passes"))
            }
            Some((_, why)) => println!("exception {name}: {why}"),
            None if passed || class == "C" => {}
            None => failures.push(anyhow::anyhow!(
                "{}",
                String::from_utf8_lossy(&[result.stdout, result.stderr].concat())
            )),
        }
        outcomes.push((class, passed));
    }
    for class in ["A", "B", "C"] {
        let count = |passed| outcomes.iter().filter(|&&outcome| outcome == (class, passed)).count();
        println!("class {class}: {} of {} pass", count(true), count(true) + count(false));
    }
    Ok(failures)
}
