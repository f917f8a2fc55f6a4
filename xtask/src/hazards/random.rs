//! Random programs with no waits, which `llc` then pads: a corpus that is dense in hazards.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::Command;

use anyhow::Result;
use wavesmith_isa::Arch;

const TEMPLATES: &str = include_str!("templates.txt");
const VGPRS: usize = 24;
const SGPRS: usize = 12;

/// The assembly that `llc` makes of `count` random functions.
pub(super) fn padded_by_llvm(arch: Arch, count: usize, seed: u64, is_expert: bool) -> Result<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut mir = String::from("--- |\n");
    for index in 0..count {
        writeln!(mir, "  define amdgpu_ps void @f{index}() {{ ret void }}")?;
    }
    for index in 0..count {
        writeln!(mir, "...\n---\nname: f{index}\nmachineFunctionInfo:\n  isEntryFunction: true\nbody: |")?;
        mir += &body(arch, &mut random);
    }
    let mut input = tempfile::Builder::new().suffix(".mir").tempfile()?;
    input.write_all(mir.as_bytes())?;
    let mut llc = Command::new("llc-22");
    llc.args(["-mtriple=amdgcn", "-start-before=si-insert-waitcnts", "-o", "-"]);
    llc.arg(format!("-mcpu={}", arch.name())).arg(format!("-amdgpu-expert-scheduling-mode={is_expert}"));
    crate::tools::output_of(llc.arg(input.path()))
}

/// A few blocks that branch at random, drawn from a few templates so that like meets like.
fn body(arch: Arch, random: &mut fastrand::Rng) -> String {
    let templates = TEMPLATES.lines().filter_map(|line| line.split_once(' '));
    let templates = templates.filter(|&(targets, _)| targets == "all" || arch.name().starts_with(targets));
    let chosen = random.choose_multiple(templates.map(|(_, template)| template.trim()), 8);
    let blocks = random.usize(1..=4);
    let mut body = String::new();
    for block in 0..blocks {
        body += &format!("  bb.{block}:\n");
        for _ in 0..random.usize(1..=8) {
            body += &format!("    {}\n", fill(chosen[random.usize(..chosen.len())], random));
        }
        body += &match block + 1 == blocks {
            true => "    S_ENDPGM 0\n".to_owned(),
            false => format!("    S_CBRANCH_SCC1 %bb.{}, implicit $scc\n", random.usize(1..blocks)),
        };
    }
    body
}

fn fill(template: &str, random: &mut fastrand::Rng) -> String {
    let mut pieces = template.split(['{', '}']);
    let (mut line, mut first) = (String::new(), None);
    while let Some(text) = pieces.next() {
        line += text;
        match pieces.next() {
            Some("=") => line += first.as_deref().unwrap_or_default(),
            Some(kind) => {
                let register = register(kind, random);
                line += &register;
                first.get_or_insert(register);
            }
            None => {}
        }
    }
    line
}

fn register(kind: &str, random: &mut fastrand::Rng) -> String {
    let (file, count) = kind.split_at(1);
    let count = count.parse().unwrap_or(1);
    let (available, alignment) = if file == "v" { (VGPRS, count.min(2)) } else { (SGPRS, count) };
    let first = random.usize(..=(available - count) / alignment) * alignment;
    let names: Vec<String> = (first..first + count).map(|index| format!("{file}gpr{index}")).collect();
    format!("${}", names.join("_"))
}
