//! Tests of the assembly reader and writer.

mod functions;
mod instructions;
mod language;
mod limits;
mod rewriting;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};
use wavesmith_asm::{self as asm, ReadOptions};
use wavesmith_ir::{Diagnostic, Module};
use wavesmith_isa::Arch;
use wavesmith_object::Linkage;

fn options() -> ReadOptions {
    ReadOptions { arch: Some(Arch::Gfx1250), ..ReadOptions::default() }
}

fn try_read(text: impl AsRef<[u8]>) -> Result<Module, Vec<Diagnostic>> {
    asm::read("test.s", text.as_ref().to_vec(), &options())
}

#[track_caller]
fn read(text: impl AsRef<[u8]>) -> Module {
    try_read(&text).unwrap_or_else(|errors| panic!("{}\n{errors:#?}", String::from_utf8_lossy(text.as_ref())))
}

#[track_caller]
fn assemble(text: impl AsRef<[u8]>, linkage: Linkage) -> Vec<u8> {
    wavesmith_object::write(&read(text), linkage).unwrap()
}

fn section(object: &[u8], name: &str) -> Vec<u8> {
    let file = ElfFile64::<LittleEndian>::parse(object).unwrap();
    file.section_by_name(name).map(|section| section.data().unwrap().to_vec()).unwrap_or_default()
}

#[track_caller]
fn code(text: impl AsRef<[u8]>) -> Vec<u8> {
    section(&assemble(text, Linkage::Relocatable), ".text")
}

fn format_errors(errors: &[Diagnostic]) -> String {
    let line = |error: &Diagnostic| match error.location.span() {
        Some(span) => format!("{}:{}: {}\n", span.line, span.column, error.message),
        None => format!("{}\n", error.message),
    };
    errors.iter().map(line).collect()
}
