//! What the reader takes, and what it says about the rest.

use wavesmith_asm::{self as asm, ReadOptions, WriteOptions};
use wavesmith_isa::{Arch, WaveSize};

use crate::{code, format_errors, options, read, try_read};

/// The name, the source, and what follows `marker`.
fn cases(marker: &str) -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    include_str!("../fixtures/language.txt").split("=== ").filter_map(move |case| {
        let (name, rest) = case.split_once('\n')?;
        let (source, outcome) = rest.split_once(marker)?;
        Some((name, source, outcome))
    })
}

#[test]
fn sources_give_what_their_plain_forms_do() {
    for (name, source, plain) in cases("--- gives\n") {
        assert_eq!(code(source), code(plain), "{name}");
        assert_eq!(asm::write(&read(source), &WriteOptions::default()), source.as_bytes(), "{name}");
        let canonical = asm::write(&read(source), &WriteOptions { canonical: true, explain: false });
        assert_eq!(code(&canonical), code(plain), "{name}:\n{}", String::from_utf8_lossy(&canonical));
    }
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    for (name, source, _) in cases("--- gives\n") {
        let latin1 = [b"; caf\xe9\n", source.as_bytes()].concat();
        let windows = format!("\u{feff}{}", source.replace('\n', "\r\n"));
        for variant in [&latin1, windows.as_bytes(), source.trim_end().as_bytes()] {
            assert_eq!(code(variant), code(source), "{name}");
            assert_eq!(asm::write(&read(variant), &WriteOptions::default()), variant, "{name}");
        }
    }
}

#[test]
fn errors_have_a_location_and_cause() {
    for (name, source, expected) in cases("--- fails\n") {
        for source in [source.to_owned(), source.replace('\n', "\r\n")] {
            assert_eq!(format_errors(&try_read(source).map(drop).expect_err(name)), expected, "{name}");
        }
    }
}

#[test]
fn no_piece_of_a_source_makes_the_reader_panic() {
    let mut rejected = 0;
    for (_, source, _) in cases("--- ") {
        for cut in 0..source.len() {
            let without_a_byte = [&source[..cut], &source[cut + 1..]].concat();
            for piece in [&source[..cut], &without_a_byte].into_iter().filter(|piece| !piece.contains("2000"))
            {
                match try_read(piece) {
                    Ok(module) => {
                        drop(asm::write(&module, &WriteOptions { canonical: true, explain: false }))
                    }
                    Err(errors) => rejected += usize::from(!errors.is_empty()),
                }
            }
        }
    }
    assert!(rejected > 1000);
}

#[test]
fn the_file_names_the_target_before_the_options_do() {
    let late = read("v_add_u32 v0, v1, v2\n.amdgcn_target \"amdgpu9.42-amd-amdhsa-unknown-gfx942\"\n");
    assert_eq!(late.target.arch, Arch::Gfx942);
    assert_eq!(read(include_str!("../../../object/tests/fixtures/wave64.s")).target.wave, WaveSize::Wave64);
    let errors = asm::read("test.s", b"s_endpgm".to_vec(), &ReadOptions::default()).unwrap_err();
    assert_eq!(format_errors(&errors), "the file names no target: add `.amdgcn_target`, or give --arch\n");
}

#[test]
fn includes_are_resolved_beside_their_file_first() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    std::fs::create_dir(path("lib")).unwrap();
    for (name, text) in
        [("lib/a.inc", ".include \"b.inc\"\n"), ("lib/b.inc", "\ns_nop COUNT"), ("b.inc", "junk")]
    {
        std::fs::write(path(name), text).unwrap();
    }
    let options = ReadOptions {
        include_folders: vec![path("lib")],
        definitions: vec![("COUNT".into(), 3)],
        ..options()
    };
    let module =
        asm::read(path("main.s").to_str().unwrap(), b".include \"a.inc\"".to_vec(), &options).unwrap();
    let inst = module.functions[0].code[0];
    assert_eq!(inst.immediate(), Some(3));
    let span = module.locate(inst.origin.source().unwrap());
    assert_eq!((span.file.ends_with("b.inc"), span.line, span.expansions.len()), (true, 2, 2));

    let canonical = asm::write(&module, &WriteOptions { canonical: true, explain: false });
    assert_eq!(code(canonical), code("s_nop 3"));
    assert_eq!(
        format_errors(&try_read(".include \"none.inc\"").unwrap_err()),
        "1:10: cannot find `none.inc`\n"
    );
}

#[test]
fn a_character_that_does_not_show_is_named() {
    let errors = format_errors(&try_read("s_nop\u{a0}0").map(drop).unwrap_err());
    assert_eq!(errors, "1:6: expected an expression, found the character U+00A0\n");
}

#[test]
fn a_rejected_instruction_may_name_its_own_address() {
    let errors = try_read(".bss\ns_branch .\n").map(drop).unwrap_err();
    assert_eq!(format_errors(&errors), "2:1: a `@nobits` section can contain only zeros\n");
}

#[test]
fn nops_that_a_branch_leads_to_are_code_and_no_padding() {
    let length =
        |tail: &str| read(format!("s_cbranch_scc0 past\n{tail}\ns_nop 0\ns_nop 3\n")).functions[0].code.len();
    assert_eq!((length("s_endpgm\npast:"), length("past:\ns_endpgm")), (4, 2));
}
