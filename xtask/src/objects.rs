//! `compare-text` and `compare-objects`: our text and our code objects against what LLVM makes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, anyhow, ensure};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget};
use tempfile::TempDir;
use wavesmith::{Arch, Diagnostic, Linkage, Module, ReadOptions, WriteOptions};

use crate::tools::{Corpus, output_of, project_root};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    corpus: Corpus,
    /// Use these files in place of the corpus's kernels. A code object is disassembled and assembled back
    files: Vec<PathBuf>,
}

const LANGUAGE_FIXTURE: &str = "crates/asm/tests/fixtures/language.txt";
const OBJECT_FIXTURES: &str = "crates/object/tests/fixtures";
const CONTENTS: [&str; 4] = [".text", ".rodata", ".note", ".data"];

pub(crate) fn compare_text(arguments: &Arguments) -> anyhow::Result<()> {
    let llvm = Llvm::new(&arguments.corpus)?;
    let cases = fs::read_to_string(project_root().join(LANGUAGE_FIXTURE))?;
    let cases = cases.split("=== ").skip(1).filter_map(|case| case.split_once('\n'));
    let cases = cases.filter(|(name, _)| !name.contains("unlike LLVM"));
    tally("language cases", cases.map(|(name, case)| compare_case(case, &llvm).context(name.to_owned())))?;
    each_file(arguments, |path, bytes| {
        let module = read(path, bytes)?;
        ensure!(wavesmith::write(&module, &WriteOptions::default()) == bytes, "-O0 changes the text");
        let canonical = wavesmith::write(&module, &WriteOptions { canonical: true, explain: false });
        same_contents(&llvm.assemble(&canonical, &module)?, &llvm.assemble(bytes, &module)?)
            .context("--canonical")
    })
}

pub(crate) fn compare_objects(arguments: &Arguments) -> anyhow::Result<()> {
    let llvm = Llvm::new(&arguments.corpus)?;
    each_file(arguments, |path, bytes| {
        if wavesmith::is_object(bytes) {
            return round_trip(bytes, None, &[".text"]);
        }
        let module = read(path, bytes)?;
        let (own_result, reference_result) =
            (assemble(&module, Linkage::Relocatable)?, llvm.assemble(bytes, &module)?);
        same_contents(&own_result, &reference_result)?;
        same(
            "symbols and relocations",
            &symbols_and_relocations(&own_result)?,
            &symbols_and_relocations(&reference_result)?,
        )?;

        let (loadable, linked) = (assemble(&module, Linkage::Loadable)?, llvm.link(&reference_result)?);
        same_contents(&loadable, &linked).context("linked")?;
        same("linked symbols", &symbols_and_relocations(&loadable)?, &symbols_and_relocations(&linked)?)?;
        same("segments", &llvm.loader_view(&loadable)?, &llvm.loader_view(&linked)?)?;
        same_contents(&llvm.link(&own_result)?, &linked).context("our .o under ld.lld")?;

        round_trip(&reference_result, Some(&module), &CONTENTS).context("disassembled .o")?;
        let has_got = section(&linked, ".got")?.is_some();
        round_trip(&linked, Some(&module), if has_got { &[".note"] } else { &CONTENTS })
            .context("disassembled .hsaco")
    })
}

fn each_file(
    arguments: &Arguments,
    compare: impl Fn(&Path, &[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut paths = arguments.files.clone();
    if paths.is_empty() {
        paths.extend(["linking.s", "wave64.s"].map(|name| project_root().join(OBJECT_FIXTURES).join(name)));
        for arch in Arch::ALL {
            paths.extend(arguments.corpus.kernels(arch.name())?);
        }
    }
    let compare_file = |path: &PathBuf| compare(path, &fs::read(path)?);
    tally("files", paths.iter().map(|path| compare_file(path).with_context(|| path.display().to_string())))
}

fn tally(what: &str, results: impl Iterator<Item = anyhow::Result<()>>) -> anyhow::Result<()> {
    let (mut total, mut failures) = (0, 0);
    for result in results {
        total += 1;
        if let Err(error) = result {
            eprintln!("{error:#}");
            failures += 1;
        }
    }
    println!("{} of {total} {what} agree", total - failures);
    ensure!(total > 0 && failures == 0, "{failures} {what} differ");
    Ok(())
}

fn compare_case(case: &str, llvm: &Llvm) -> anyhow::Result<()> {
    let (source, outcome) = case.split_once("--- ").context("the case has no outcome")?;
    let source = format!(".amdgcn_target \"amdgcn-amd-amdhsa--gfx1250\"\n{source}");
    let reference_result = llvm.assemble_22(source.as_bytes(), &["-mcpu=gfx1250"]);
    if outcome.starts_with("fails") {
        ensure!(reference_result.is_err(), "LLVM takes it");
        return Ok(());
    }
    same_contents(
        &assemble(&read(Path::new("case"), source.as_bytes())?, Linkage::Relocatable)?,
        &reference_result?,
    )
}

/// Also requires that no instruction is left as words.
fn round_trip(object: &[u8], source: Option<&Module>, sections: &[&str]) -> anyhow::Result<()> {
    // An object is read through its disassembly, and does not state the wave size of a function that no kernel calls.
    let options = ReadOptions {
        features: Vec::from_iter(source.map(|source| source.target.wave.feature().to_owned())),
        ..ReadOptions::default()
    };
    let module = wavesmith::read("object", object.to_vec(), &options).map_err(first_error)?;
    let is_linked = ElfFile64::<LittleEndian>::parse(object)?.kind() != object::ObjectKind::Relocatable;
    let again = assemble(&module, if is_linked { Linkage::Loadable } else { Linkage::Relocatable })?;
    for name in sections {
        same_section(name, &again, object)?;
    }
    for function in &module.functions {
        ensure!(function.opaque.is_none(), "{} cannot be changed: {:?}", function.name, function.opaque);
        let mut statements = function.code.iter().filter_map(|inst| inst.origin.source());
        let words = statements.find(|&source| module.source.statement_text(source).starts_with(b"."));
        ensure!(
            words.is_none(),
            "left as words: {}",
            words.map(|source| module.locate(source).text).unwrap_or_default()
        );
    }
    Ok(())
}

fn read(path: &Path, bytes: &[u8]) -> anyhow::Result<Module> {
    wavesmith::read(&path.to_string_lossy(), bytes.to_vec(), &ReadOptions::default()).map_err(first_error)
}

fn assemble(module: &Module, linkage: Linkage) -> anyhow::Result<Vec<u8>> {
    wavesmith::assemble(module, linkage).map_err(first_error)
}

fn first_error(errors: Vec<Diagnostic>) -> anyhow::Error {
    anyhow!("{}", errors.iter().take(1).map(|error| wavesmith::render(error).to_string()).collect::<String>())
}

fn section<'a>(object: &'a [u8], name: &str) -> anyhow::Result<Option<&'a [u8]>> {
    Ok(ElfFile64::<LittleEndian>::parse(object)?
        .section_by_name(name)
        .map(|section| section.data())
        .transpose()?)
}

fn same_contents(own_result: &[u8], reference_result: &[u8]) -> anyhow::Result<()> {
    CONTENTS.iter().try_for_each(|name| same_section(name, own_result, reference_result))
}

fn same_section(name: &str, own_result: &[u8], reference_result: &[u8]) -> anyhow::Result<()> {
    same(
        name,
        section(own_result, name)?.unwrap_or_default(),
        section(reference_result, name)?.unwrap_or_default(),
    )
}

fn same<T: PartialEq + std::fmt::Debug>(
    what: &str,
    own_result: &[T],
    reference_result: &[T],
) -> anyhow::Result<()> {
    let at = own_result
        .iter()
        .zip(reference_result)
        .take_while(|(own_result, reference_result)| own_result == reference_result)
        .count();
    ensure!(
        own_result == reference_result,
        "{what}: item {at:#x} is {:x?}, not {:x?}",
        own_result.get(at),
        reference_result.get(at)
    );
    Ok(())
}

/// One sorted line for each, leaving out what belongs to debug sections.
fn symbols_and_relocations(object: &[u8]) -> anyhow::Result<Vec<String>> {
    let file = ElfFile64::<LittleEndian>::parse(object)?;
    let get_section_name =
        |symbol: &object::read::elf::ElfSymbol64<LittleEndian>| match symbol.section_index() {
            Some(index) => file.section_by_index(index).and_then(|section| section.name()).map(str::to_owned),
            None => Ok(format!("{:?}", symbol.section())),
        };
    let mut lines = Vec::new();
    for (table, symbols) in [("symbol", file.symbols()), ("dynamic", file.dynamic_symbols())] {
        for symbol in symbols
            .filter(|symbol| symbol.name().is_ok_and(|name| !name.is_empty() && !name.starts_with(".L")))
        {
            let (raw, name) = (symbol.elf_symbol(), symbol.name()?);
            lines.push(format!(
                "{table} {name} {} {:#x} {} {:?} {:?}",
                get_section_name(&symbol)?,
                symbol.address(),
                symbol.size(),
                raw.st_info,
                raw.st_other
            ));
        }
    }
    for section in
        file.sections().filter(|section| section.name().is_ok_and(|name| !name.starts_with(".debug")))
    {
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let symbol = file.symbol_by_index(index)?;
            let (kind, addend) = (relocation.flags(), relocation.addend());
            lines.push(format!(
                "relocation {} {offset:#x} {kind:?} {} {} {addend}",
                section.name()?,
                get_section_name(&symbol)?,
                symbol.name()?
            ));
        }
    }
    lines.sort();
    Ok(lines)
}

struct Llvm<'a> {
    corpus: &'a Corpus,
    directory: TempDir,
}

impl Llvm<'_> {
    fn new(corpus: &Corpus) -> anyhow::Result<Llvm<'_>> {
        Ok(Llvm { corpus, directory: TempDir::new()? })
    }

    fn saved(&self, name: &str, bytes: &[u8]) -> anyhow::Result<PathBuf> {
        let path = self.directory.path().join(name);
        fs::write(&path, bytes)?;
        Ok(path)
    }

    /// With the LLVM that speaks the dialect of `text`, which is a form of `module`.
    fn assemble(&self, text: &[u8], module: &Module) -> anyhow::Result<Vec<u8>> {
        if module.target.wave != module.target.subtarget().default_wave {
            return self.assemble_22(
                text,
                &[
                    &format!("-mcpu={}", module.target.arch.name()),
                    &format!("-mattr={}", module.target.wave.feature()),
                ],
            );
        }
        let output = self.directory.path().join("out.o");
        output_of(self.corpus.tool("llvm_assemble.py").arg(self.saved("in.s", text)?).arg(&output))?;
        Ok(fs::read(output)?)
    }

    fn assemble_22(&self, text: &[u8], options: &[&str]) -> anyhow::Result<Vec<u8>> {
        let mut command = Command::new("llvm-mc-22");
        output_of(
            command
                .args(["-triple=amdgcn-amd-amdhsa", "-filetype=obj", "-o", "-"])
                .args(options)
                .arg(self.saved("in.s", text)?),
        )
    }

    fn link(&self, object: &[u8]) -> anyhow::Result<Vec<u8>> {
        output_of(Command::new("ld.lld-22").args(["-shared", "-o", "-"]).arg(self.saved("in.o", object)?))
    }

    /// What a loader goes by, as LLVM's tools print it. Either tool's complaint is an error.
    fn loader_view(&self, object: &[u8]) -> anyhow::Result<Vec<String>> {
        let path = self.saved("in.hsaco", object)?;
        let mut command = Command::new("llvm-readelf-22");
        let all = command.args(["--all", "--hash-symbols"]).arg(&path).output()?;
        ensure!(
            all.status.success() && all.stderr.is_empty(),
            "llvm-readelf: {}",
            String::from_utf8_lossy(&all.stderr)
        );
        output_of(
            Command::new("llvm-objdump-22").args(["--disassemble", "--stop-address=0x2000"]).arg(&path),
        )?;
        let view = output_of(
            Command::new("llvm-readelf-22").args(["--segments", "--dynamic", "--relocations"]).arg(&path),
        )?;
        // A dynamic relocation's second column holds its symbol's place in the table, which is free.
        let line = |line: &str| {
            let columns = line
                .split_whitespace()
                .enumerate()
                .filter(|&(index, _)| index != 1 || !line.contains("R_AMDGPU"));
            columns.map(|(_, column)| column).collect::<Vec<_>>().join(" ")
        };
        let mut lines: Vec<String> =
            String::from_utf8(view)?.lines().filter(|line| !line.contains("None")).map(line).collect();
        lines.sort();
        Ok(lines)
    }
}
