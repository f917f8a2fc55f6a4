//! Times Wavesmith beside LLVM, as whole processes, and prints the ratios as Markdown tables.

mod inputs;
mod measure;
mod samples;

use std::fs;
use std::process::Command;

use clap::ValueEnum;

use crate::tools::{self, Corpus};
use inputs::Shape;
use measure::{llvm_mc, llvm_objdump, megabytes, seconds};
use samples::{Job, Samples};

const SMALL: usize = 500;
const LARGE: usize = 40_000;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    corpus: Corpus,
    /// The tables to print [default: all]
    #[arg(value_enum)]
    tables: Vec<Table>,
    #[arg(long, value_delimiter = ',', default_value = "gfx1250,gfx950,gfx942,gfx1201")]
    arch: Vec<String>,
    /// The fastest of this many runs counts, or of a third as many where one takes seconds
    #[arg(long, default_value_t = 7)]
    runs: usize,
    /// The Cargo profile to build with
    #[arg(long, default_value = "release")]
    profile: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Table {
    Commands,
    Formats,
    Memory,
    Growth,
    Files,
    Python,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let wavesmith = tools::build_wavesmith(&arguments.profile)?;
    let samples = arguments.arch.iter().map(|arch| Samples::new(&wavesmith, &arguments.corpus, arch));
    let bench = Bench { targets: samples.collect::<anyhow::Result<_>>()?, runs: arguments.runs };
    for table in if arguments.tables.is_empty() { Table::value_variants() } else { &arguments.tables } {
        match table {
            Table::Commands => bench.commands(),
            Table::Formats => bench.formats(),
            Table::Memory => bench.memory(),
            Table::Growth => bench.growth(),
            Table::Files => bench.files(),
            Table::Python => bench.python(&arguments.profile),
        }?;
        println!();
    }
    Ok(())
}

struct Bench {
    targets: Vec<Samples>,
    runs: usize,
}

/// What every table but the first has columns for.
const MAIN_JOBS: [Job; 6] = [Job::Asm, Job::Disasm, Job::Check, Job::Opt(2), Job::Verify, Job::Report];

impl Bench {
    fn commands(&self) -> anyhow::Result<()> {
        use Job::*;
        let jobs = [Asm, Disasm, Check, Opt(1), Opt(2), Verify, Report, StinkytofuOpt];
        let caption = "Times as fast as `llvm-mc`, or for `disasm` as `llvm-objdump -d`";
        heading(caption, &["Target", "Instructions", "`llvm-mc`"], jobs.map(Job::title));
        for (samples, size) in self.targets.iter().flat_map(|samples| [(samples, SMALL), (samples, LARGE)]) {
            let input = samples.listing(Shape::Functions, size)?;
            let mut commands = vec![llvm_mc(&samples.arch, &input), llvm_objdump(&samples.object(&input)?)];
            commands.extend(samples.commands(&jobs, &input)?);
            let times = seconds(&mut commands, self.runs)?;
            let ratios =
                jobs.iter().zip(&times[2..]).map(|(&job, time)| times[usize::from(job == Disasm)] / time);
            row([samples.arch.clone(), thousands(size), milliseconds(times[0])], ratios.map(ratio));
        }
        Ok(())
    }

    fn formats(&self) -> anyhow::Result<()> {
        let caption = "`check` / `opt` on 40,000 instructions in each form, times as fast as `llvm-mc` on that assembly";
        heading(
            caption,
            &["Target"],
            ["Named registers and macros", "`.stir`", "Code object", "MLIR (`opt`)"],
        );
        for samples in &self.targets {
            let (plain, named) =
                (samples.listing(Shape::Functions, LARGE)?, samples.listing(Shape::Named, LARGE)?);
            let mlir = samples.listing(Shape::Mlir, LARGE)?;
            let both = &[Job::Check, Job::Opt(2)][..];
            let forms = [
                (&named, &named, both),
                (&samples.stir(&plain)?, &plain, both),
                (&samples.object(&plain)?, &plain, both),
                (&mlir, &samples.optimized(&mlir)?, &both[1..]),
            ];
            let mut cells = Vec::new();
            for (input, text, jobs) in forms {
                let mut commands = vec![llvm_mc(&samples.arch, text)];
                commands.extend(samples.commands(jobs, input)?);
                let times = seconds(&mut commands, self.runs.div_ceil(2))?;
                cells.push(Vec::from_iter(times[1..].iter().map(|time| ratio(times[0] / time))).join(" / "));
            }
            row([samples.arch.clone()], cells);
        }
        Ok(())
    }

    fn memory(&self) -> anyhow::Result<()> {
        let caption = "Peak memory on 40,000 instructions, as a share of `llvm-mc`'s";
        heading(caption, &["Target", "`llvm-mc`"], MAIN_JOBS.map(Job::title));
        for samples in &self.targets {
            let input = samples.listing(Shape::Functions, LARGE)?;
            let reference_result = megabytes(&llvm_mc(&samples.arch, &input))?;
            let shares = peaks(&samples.commands(&MAIN_JOBS, &input)?)?
                .into_iter()
                .map(|own_result| own_result / reference_result);
            row(
                [samples.arch.clone(), format!("{reference_result:.0} MB")],
                shares.map(|share| format!("{share:.2}")),
            );
        }
        Ok(())
    }

    /// The shapes take the targets in turn, which keeps the run short.
    fn growth(&self) -> anyhow::Result<()> {
        use Shape::*;
        let caption = "Time / memory on 400,000 instructions, over that on 40,000";
        heading(caption, &["Input", "Target"], MAIN_JOBS.map(Job::title));
        for (shape, samples) in
            [OneBlock, Blocks, Nests, Functions, Named, Mlir].into_iter().zip(self.targets.iter().cycle())
        {
            let applies = |job: &Job| shape != Mlir || *job == Job::Opt(2);
            let jobs = Vec::from_iter(MAIN_JOBS.into_iter().filter(applies));
            let mut figures = Vec::new();
            for (size, runs) in [(LARGE, self.runs.div_ceil(2)), (10 * LARGE, self.runs / 3)] {
                let mut commands = samples.commands(&jobs, &samples.listing(shape, size)?)?;
                figures.push((seconds(&mut commands, runs.max(1))?, peaks(&commands)?));
            }
            let ((time, peak), (tenfold_time, tenfold_peak)) = (&figures[0], &figures[1]);
            let cells = MAIN_JOBS.map(|job| match jobs.iter().position(|&measured| measured == job) {
                Some(at) => {
                    format!("{} / {}", ratio(tenfold_time[at] / time[at]), ratio(tenfold_peak[at] / peak[at]))
                }
                None => String::new(),
            });
            row([shape.title().to_owned(), samples.arch.clone()], cells);
        }
        Ok(())
    }

    fn files(&self) -> anyhow::Result<()> {
        const FILES: usize = 400;
        let caption = format!("A directory of {FILES} files of 500 to 4,000 instructions, for all targets");
        heading(&caption, &[""], MAIN_JOBS.map(Job::title));
        let directory = samples::directory().join("files");
        let commands = |count: usize, threads: usize| {
            let inputs = directory.join(count.to_string());
            if !inputs.exists() {
                fs::create_dir_all(&inputs)?;
                for (number, samples) in (0..count).zip(self.targets.iter().cycle()) {
                    let size = SMALL << (number / self.targets.len() % 4);
                    fs::copy(samples.listing(Shape::Functions, size)?, inputs.join(format!("{number}.s")))?;
                }
            }
            anyhow::Result::<Vec<_>>::from_iter(
                MAIN_JOBS.map(|job| self.targets[0].command(job, &inputs, threads)),
            )
        };
        let mut both = commands(FILES, 1)?;
        both.extend(commands(FILES, 2)?);
        let times = seconds(&mut both, self.runs.div_ceil(3))?;
        let (one, two) = times.split_at(MAIN_JOBS.len());
        row(
            ["Files a second with `-j 1`".to_owned()],
            one.iter().map(|time| thousands((FILES as f64 / time) as usize)),
        );
        row(
            ["`-j 2`, times as fast".to_owned()],
            one.iter().zip(two).map(|(one, two)| format!("{:.2}", one / two)),
        );
        for count in [FILES / 10, FILES] {
            let peaks = peaks(&commands(count, 2)?)?.into_iter().map(|peak| format!("{peak:.1} MB"));
            row([format!("Peak memory with `-j 2`, {count} files")], peaks);
        }
        Ok(())
    }

    fn python(&self, profile: &str) -> anyhow::Result<()> {
        let mut words = Vec::new();
        for (samples, size) in self.targets.iter().flat_map(|samples| [(samples, SMALL), (samples, LARGE)]) {
            let input = samples.listing(Shape::Functions, size)?;
            let reference_result = [llvm_mc(&samples.arch, &input), llvm_objdump(&samples.object(&input)?)];
            let times = seconds(&mut { reference_result }, self.runs)?;
            words.push(format!("{}:{size}:{}:{}:{}", samples.arch, times[0], times[1], input.display()));
        }
        crate::python::bench(profile, &words)
    }
}

fn peaks(commands: &[Command]) -> anyhow::Result<Vec<f64>> {
    commands.iter().map(megabytes).collect()
}

/// Starts a table. Every column but the first is aligned as numbers are.
fn heading<Title: Into<String>>(caption: &str, labels: &[&str], titles: impl IntoIterator<Item = Title>) {
    let titles: Vec<String> = titles.into_iter().map(Into::into).collect();
    println!("{caption}:\n");
    println!("| {} | {} |", labels.join(" | "), titles.join(" | "));
    println!("|---|{}", "--:|".repeat(labels.len() + titles.len() - 1));
}

fn row(labels: impl IntoIterator<Item = String>, cells: impl IntoIterator<Item = String>) {
    println!("| {} |", Vec::from_iter(labels.into_iter().chain(cells)).join(" | "));
}

fn ratio(value: f64) -> String {
    format!("{value:.*}", if value < 1.0 { 2 } else { 1 })
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.0} ms", seconds * 1e3)
}

fn thousands(number: usize) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", thousands(number / 1000), number % 1000)
    }
}
