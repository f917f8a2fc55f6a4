//! Compares the report's occupancy with LLVM's `; Occupancy:` comments, on the corpus and on kernels that each
//! resource limits in turn.

use std::fmt::Write as _;
use std::process::Command;

use anyhow::{anyhow, ensure};
use wavesmith::report::Report;
use wavesmith::{Arch, ReadOptions};

use crate::tools::{Corpus, output_of};

pub(crate) fn run(corpus: &Corpus) -> anyhow::Result<()> {
    let (mut compared, mut faults) = (0, Vec::new());
    for arch in Arch::ALL {
        let mut files = vec![(format!("{} sweep", arch.name()), sweep(arch)?)];
        for path in corpus.kernels(arch.name())? {
            files.push((path.display().to_string(), std::fs::read_to_string(path)?));
        }
        for (name, text) in files {
            let module = wavesmith::read(&name, text.clone().into(), &ReadOptions::default());
            let report =
                Report::of(&module.map_err(|errors| anyhow!("{}", wavesmith::render(&errors[0])))?, |_| true);
            let kernels: Vec<_> =
                report.functions.iter().filter(|function| function.kind == "kernel").collect();
            let expected: Vec<&str> =
                text.lines().filter_map(|line| line.strip_prefix("; Occupancy: ")).collect();
            ensure!(kernels.len() == expected.len(), "{name} does not state each kernel's occupancy");
            for (kernel, expected) in kernels.into_iter().zip(expected) {
                let waves = kernel.resources.as_ref().map_or(0, |resources| resources.occupancy.waves);
                faults.extend(
                    (waves.to_string() != expected)
                        .then(|| format!("{name}, {}: {waves} waves, not {expected}", kernel.name)),
                );
                compared += 1;
            }
        }
    }
    ensure!(faults.is_empty(), "{} of {compared} kernels differ:\n{}", faults.len(), faults.join("\n"));
    println!("{compared} kernels have LLVM's occupancy");
    Ok(())
}

/// Kernels of every workgroup size that take some LDS, or SGPRs, or VGPRs, as llc compiles them.
fn sweep(arch: Arch) -> anyhow::Result<String> {
    let lds = [0, 1024, 5120, 12_288, 20_480, 32_768, 40_960, 65_536].map(|bytes| (bytes, "s4".to_owned()));
    let registers =
        ["s73", "s74", "s93", "s94", "s101", "v95", "v96"].map(|register| (0, register.to_owned()));
    let mut text = String::new();
    for threads in [32, 64, 128, 192, 256, 320, 512, 768, 1024] {
        for (bytes, register) in lds.iter().chain(&registers) {
            writeln!(
                text,
                "define amdgpu_kernel void @threads{threads}_lds{bytes}_{register}() \"amdgpu-lds-size\"=\"{bytes}\" \
                 \"amdgpu-flat-work-group-size\"=\"{threads},{threads}\" {{\n\
                 call void asm sideeffect \"\", \"~{{{register}}}\"()\nret void\n}}"
            )?;
        }
    }
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    let target = ["-mtriple=amdgcn-amd-amdhsa", &format!("-mcpu={}", arch.name()), "-o", "-"];
    Ok(String::from_utf8(output_of(Command::new("llc-22").args(target).arg(file.path()))?)?)
}
