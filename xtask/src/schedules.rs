//! Measures the passes on the corpus with outside references: `loop_cycles.py`, and LLVM's assembler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};

use crate::tools::{self, Corpus, output_of};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    corpus: Corpus,
    #[arg(long, value_delimiter = ',', default_value = "gfx1250,gfx950,gfx942,gfx1201")]
    arch: Vec<String>,
    /// Measure the kernels in this directory's subdirectories, one for each target, in place of the corpus's
    #[arg(long, value_name = "DIRECTORY")]
    kernels: Option<PathBuf>,
    /// The Cargo profile to build with
    #[arg(long, default_value = "dev")]
    profile: String,
}

/// How much slower than its input a loop may come out.
const TOLERANCE: f64 = 1.02;
const MODES: &[Mode] = &[
    // The unscheduled loops wait for each load before the next, which may be an acquire. Only their ALU work can move.
    Mode { flags: &[], unscheduled_goal: 0.97, excess_goal: 0.5, clang_goal: 2.0 },
    Mode { flags: &["--relax-waits"], unscheduled_goal: 0.85, excess_goal: 0.5, clang_goal: 1.0 },
];
/// The starts of the lines that `-O1` must be able to do without.
const DERIVED: &[&str] = &[
    "s_wait_loadcnt",
    "s_wait_dscnt",
    "s_wait_kmcnt",
    "s_wait_xcnt",
    "s_wait_alu",
    "s_waitcnt",
    "s_nop",
    "v_nop",
    "s_clause",
    "s_delay_alu",
];

/// A set of flags for `opt`, with the gains that it must reach.
struct Mode {
    flags: &'static [&'static str],
    /// The largest share of the `unscheduled_*` loops' cycles that `-O2` may leave.
    unscheduled_goal: f64,
    /// The largest share of the Triton loops' cycles above their floor that `-O3` may leave.
    excess_goal: f64,
    /// The largest ratio of the unscheduled kernels' cycles after `-O3` to those of LLVM's schedule.
    clang_goal: f64,
}

/// The modelled cycles of one kernel's main loop.
struct Row {
    name: String,
    floor: f64,
    input: f64,
    rebuilt: f64,
    scheduled: f64,
    searched: f64,
    /// The input, `-O2` and `-O3` again, for the longest loop of the file's first function.
    in_kernel: [f64; 3],
    /// Its waits ordered LDS copies by alias facts that the listing does not have.
    copies_to_lds: bool,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let wavesmith = tools::build_wavesmith(&arguments.profile)?;
    let mut failures = Vec::new();
    for mode in MODES {
        println!("\n`{}`\n", [&["opt"], mode.flags].concat().join(" "));
        let mode_failures = compare_mode(arguments, &wavesmith, mode)?;
        failures.extend(mode_failures.iter().map(|failure| format!("{:?}: {failure}", mode.flags)));
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// Prints the table of one mode, and returns its failures.
fn compare_mode(arguments: &Arguments, wavesmith: &Path, mode: &Mode) -> anyhow::Result<Vec<String>> {
    let mut failures = Vec::new();
    let mut all_rows = Vec::new();
    println!("| Kernel | Floor | Input | `-O1` from no waits | `-O2` | `-O3` |\n|---|--:|--:|--:|--:|--:|");
    for arch in &arguments.arch {
        let rows = measure(arguments, wavesmith, arch, mode)?;
        for Row { name, floor, input, rebuilt, scheduled, searched, copies_to_lds, .. } in &rows {
            println!("| {name} | {floor} | {input} | {rebuilt} | {scheduled} | {searched} |");
            let results = [
                ("-O1", if *copies_to_lds { input } else { rebuilt }),
                ("-O2", scheduled),
                ("-O3", searched),
            ];
            let slower = results.into_iter().filter(|(_, cycles)| **cycles > input * TOLERANCE);
            failures.extend(
                slower.map(|(level, cycles)| format!("{name}: {level} takes {cycles} cycles, not {input}")),
            );
        }
        let left =
            mean(rows.iter().filter(|row| row.is("unscheduled_")).map(|row| row.scheduled / row.input));
        println!("| {arch}: `unscheduled_*` over their input | | 1 | | {left:.2} | |");
        failures.extend(
            (left > mode.unscheduled_goal)
                .then(|| format!("{arch}: -O2 leaves {left:.2} of the unscheduled loops")),
        );
        all_rows.extend(rows);
    }
    failures.extend(compare_with_floors(&all_rows, mode));
    failures.extend(compare_with_clang(&all_rows, mode));
    Ok(failures)
}

/// Returns the failure, if there is one.
fn compare_with_floors(rows: &[Row], mode: &Mode) -> Option<String> {
    let is_matrix_loop =
        |row: &&Row| (row.is("triton_gemm") || row.is("triton_attention")) && !row.is("gfx1201/");
    let over_floor =
        |cycles: fn(&Row) -> f64| mean(rows.iter().filter(is_matrix_loop).map(|row| cycles(row) / row.floor));
    let [input, scheduled, searched] =
        [over_floor(|row| row.input), over_floor(|row| row.scheduled), over_floor(|row| row.searched)];
    println!(
        "| Triton GEMM and attention over their floor | 1 | {input:.3} | | {scheduled:.3} | {searched:.3} |"
    );
    let goal = 1.0 + (input - 1.0) * mode.excess_goal;
    (searched > goal)
        .then(|| format!("-O3 leaves the Triton loops at {searched:.3} of their floor, not {goal:.3}"))
}

/// A file's longest loop is often in the callable copy of its kernel, which may take no new register. So only the
/// kernels' own loops are held to LLVM's. Returns the failure, if there is one.
fn compare_with_clang(rows: &[Row], mode: &Mode) -> Option<String> {
    let counterparts = rows.iter().filter(|row| row.is("unscheduled_")).filter_map(|row| {
        let counterpart = row.name.replace("unscheduled_", "clang_");
        Some((row, rows.iter().find(|other| other.name == counterpart)?))
    });
    let print = |title: &str, cycles: fn(&Row) -> [f64; 3]| {
        let [input, scheduled, searched] = [0, 1, 2].map(|level| {
            mean(counterparts.clone().map(|(row, clang)| cycles(row)[level] / cycles(clang)[0]))
        });
        println!(
            "| `unscheduled_*` over `clang_*`{title} | | {input:.2} | | {scheduled:.2} | {searched:.2} |"
        );
        searched
    };
    print("", |row| [row.input, row.scheduled, row.searched]);
    let left = print(", kernels alone", |row| row.in_kernel);
    (left > mode.clang_goal)
        .then(|| format!("-O3 leaves the unscheduled kernels at {left:.2} of LLVM's cycles"))
}

fn measure(arguments: &Arguments, wavesmith: &Path, arch: &str, mode: &Mode) -> anyhow::Result<Vec<Row>> {
    let corpus = &arguments.corpus;
    let directory = tools::project_root().join("target/schedules").join(arch);
    fs::create_dir_all(&directory)?;
    let kernels = match &arguments.kernels {
        Some(kernels) => tools::listings_in(&kernels.join(arch))?,
        None => corpus.kernels(arch)?,
    };
    let mut rows = Vec::new();
    for kernel in kernels {
        let stem = kernel.file_stem().unwrap_or_default().display().to_string();
        let text = fs::read_to_string(&kernel)?;
        let [bare, outputs @ ..] =
            ["bare", "O1", "O2", "O3"].map(|stage| directory.join(format!("{stem}.{stage}.s")));
        fs::write(&bare, strip_derived_sync_insts(&text))?;
        for ((input, output), level) in
            [&bare, &kernel, &kernel].into_iter().zip(&outputs).zip(["-O1", "-O2", "-O3"])
        {
            let run = Command::new(wavesmith)
                .args(["opt", "--quiet", level])
                .args(mode.flags)
                .arg(input)
                .arg("-o")
                .arg(output)
                .output()?;
            ensure!(
                run.status.success() && run.stderr.is_empty(),
                "opt {level}: {}",
                String::from_utf8_lossy(&run.stderr)
            );
        }
        output_of(corpus.tool("llvm_assemble.py").arg(&outputs[2]).arg(directory.join("assembled.o")))?;
        let figures = loop_cycles(corpus, [&kernel].into_iter().chain(&outputs))?;
        if let [(input, floor), (rebuilt, _), (scheduled, _), (searched, _)] = figures[..] {
            let counterpart = kernel.with_file_name(format!("{}.s", stem.replace("clang_", "unscheduled_")));
            let in_kernel = match counterpart.exists() && !stem.starts_with("triton_") {
                true => first_function_cycles(corpus, &directory, [&kernel, &outputs[1], &outputs[2]])?,
                false => [input, scheduled, searched],
            };
            let copies_to_lds =
                text.lines().any(|line| line.ends_with(" lds") || line.contains("global_load_lds"));
            rows.push(Row {
                name: format!("{arch}/{stem}"),
                floor,
                input,
                rebuilt,
                scheduled,
                searched,
                in_kernel,
                copies_to_lds,
            });
        }
    }
    Ok(rows)
}

/// The cycles and the floor of each file that has a loop.
fn loop_cycles<'a>(
    corpus: &Corpus,
    files: impl IntoIterator<Item = &'a PathBuf>,
) -> anyhow::Result<Vec<(f64, f64)>> {
    let report = String::from_utf8(output_of(corpus.tool("loop_cycles.py").args(files))?)?;
    report.lines().map(cycles_and_floor).collect::<Option<_>>().context("unreadable cycles")
}

fn first_function_cycles(
    corpus: &Corpus,
    directory: &Path,
    files: [&PathBuf; 3],
) -> anyhow::Result<[f64; 3]> {
    let cut_files = [0, 1, 2].map(|index| directory.join(format!("first_function.{index}.s")));
    for (file, cut_file) in files.into_iter().zip(&cut_files) {
        fs::write(cut_file, fs::read_to_string(file)?.split(".Lfunc_end").next().unwrap_or_default())?;
    }
    let figures: [(f64, f64); 3] =
        loop_cycles(corpus, &cut_files)?.try_into().ok().context("a kernel has no loop")?;
    Ok(figures.map(|(cycles, _)| cycles))
}

fn strip_derived_sync_insts(text: &str) -> String {
    let is_derived = |line: &&str| DERIVED.iter().any(|start| line.trim_start().starts_with(start));
    // A distance from `s_getpc` counts the waits in between, so those stay.
    let mut counts_bytes = false;
    let kept = text.lines().filter(|line| {
        counts_bytes = line.contains("s_getpc") || counts_bytes && !line.contains("@hi");
        counts_bytes || !is_derived(line)
    });
    kept.flat_map(|line| [line, "\n"]).collect()
}

fn cycles_and_floor(line: &str) -> Option<(f64, f64)> {
    let mut words = line.split_whitespace();
    Some((words.next()?.parse().ok()?, words.nth(2)?.parse().ok()?))
}

/// The geometric mean.
fn mean(ratios: impl Iterator<Item = f64>) -> f64 {
    let logarithms: Vec<f64> = ratios.map(f64::ln).collect();
    (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
}

impl Row {
    fn is(&self, kind: &str) -> bool {
        self.name.contains(kind)
    }
}
