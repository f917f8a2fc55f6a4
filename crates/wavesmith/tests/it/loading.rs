//! What the loader and the linker read from an object: constructor lists, dynamic tags, groups and symbols.

use std::fs;

use crate::boundaries::{ASSEMBLE, GFX942, assert_contains, create_fixture_directory, run_script};
use crate::command::{create_directory_with, put, run, text_of};

const RETURN: &str = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)\ns_setpc_b64 s[30:31]";

/// Constructors with priorities, out of order.
fn format_constructors() -> String {
    let define = |(name, suffix): (&str, &str)| {
        format!(
            ".text\n.type {name},@function\n{name}:\n{RETURN}\n.section .init_array{suffix},\"aw\",@init_array\n.p2align 3\n.quad {name}\n"
        )
    };
    GFX942.to_owned() + &[("last", ""), ("second", ".200"), ("first", ".101")].map(define).concat()
}

#[test]
fn constructor_list_has_its_dynamic_tags() {
    const DT_INIT_ARRAY: u64 = 25;
    const DT_INIT_ARRAYSZ: u64 = 27;
    let directory = create_fixture_directory();
    run_script(&directory, "wavesmith asm init-array-tags.s -o in.co; wavesmith opt in.co -o out.co");
    let bytes = fs::read(directory.path().join("out.co")).unwrap();
    let module = wavesmith::read("out.co", bytes.clone(), &Default::default()).unwrap();
    let index = module.sections.iter().position(|section| section.name == ".init_array").unwrap();
    let address = module.source.section_addresses.unwrap()[index];
    let expected = [DT_INIT_ARRAY, address, DT_INIT_ARRAYSZ, 8].map(u64::to_le_bytes).concat();
    let tags = bytes.windows(expected.len()).position(|window| window == expected).unwrap();

    let mut without_tags = bytes;
    without_tags[tags..][..expected.len()].fill(0);
    put(&directory, "wrong.co", without_tags);
    run_script(&directory, "wavesmith verify in.co out.co");
    let (status, output) = run(&directory, "verify in.co wrong.co");
    assert!(status == 1 && output.contains("`.init_array` has no dynamic tag"), "{output}");
}

#[test]
fn constructors_are_sorted_by_priority() {
    let directory = create_directory_with(&[("in.s", &format_constructors())]);
    let output = run_script(&directory, "wavesmith asm in.s -o out.co; wavesmith disasm out.co");
    assert_contains(&output, "\t.quad first\n\t.quad second\n\t.quad last\n");
}

#[test]
fn array_bounds_are_defined_in_a_loadable_object() {
    let directory = create_fixture_directory();
    let output = run_script(&directory, "wavesmith opt linker-symbols.s -o out.co; wavesmith disasm out.co");
    assert_contains(&output, "\t.hidden __fini_array_start\n__fini_array_start:\n\t.quad ");
}

#[test]
fn groups_bindings_and_stated_tags_survive_opt() {
    let kernel = ".section .text.k,\"axG\",@progbits,k,comdat\n.p2align 8\n.type k,@function\nk:\ns_endpgm\n.rodata\n.p2align 6
        .amdhsa_kernel k\n.amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 8\n.amdhsa_accum_offset 8\n.end_amdhsa_kernel
        .globl k.kd\n.section .wavesmith.dynamic\n.quad 14\n.asciz \"lib.so1\"\n";
    let directory = create_directory_with(&[("k.s", &format!("{GFX942}{kernel}"))]);
    let round_trip = |extension: &str| {
        let script = "wavesmith asm k.s -o in.EXT; wavesmith opt in.EXT -o out.EXT; wavesmith disasm out.EXT";
        run_script(&directory, &script.replace("EXT", extension))
    };
    let relocatable = round_trip("o");
    assert_contains(&relocatable, ".section .text.k,\"axG\",@progbits,k,comdat\n");
    assert_contains(&relocatable, "\t.globl k.kd\n");
    for (old, new) in [(".globl k.kd", ""), ("\"axG\",@progbits,k,comdat", "\"ax\""), ("lib.so1", "lib.so2")]
    {
        put(&directory, "wrong.s", text_of(&directory, "k.s").replace(old, new));
        assert_eq!(run(&directory, "verify k.s wrong.s").0, 1, "{old}");
    }
    assert_contains(&round_trip("co"), "\t.long 0x0000000e, 0x00000000, 0x2e62696c, 0x00316f73\n");
}

#[test]
#[ignore = "needs llvm-mc-22 and ld.lld-22"]
fn dynamic_tags_and_reserved_symbols_match_lld() {
    let directory = create_fixture_directory();
    let symbols = "__init_array_start, __init_array_end, __fini_array_start, __fini_array_end, __preinit_array_start, \
        __preinit_array_end, __start_table, __stop_table, __ehdr_start, __dso_handle, _DYNAMIC, _etext, _edata, _end";
    put(
        &directory,
        "symbols.s",
        format!("{}.section table,\"aw\"\n.p2align 3\n.quad {symbols}\n", format_constructors()),
    );
    // The addresses of the dynamic tables and the numbers of the sections are not compared.
    let describe_object = |file: &str| {
        let script = format!(
            "llvm-readelf-22 -d {file} | grep -E 'INIT|FINI|SONAME|RUNPATH|FLAGS' > tags.txt
            llvm-nm-22 {file} | cut -d' ' -f1,3 | sort >> tags.txt"
        );
        run_script(&directory, &script);
        text_of(&directory, "tags.txt")
    };
    for name in ["init-array-tags", "linker-symbols", "symbols"] {
        let script = format!(
            "{ASSEMBLE} -mcpu=gfx942 {name}.s -o in.o; ld.lld-22 -shared in.o -o expected.co; wavesmith asm {name}.s -o actual.co"
        );
        run_script(&directory, &script);
        assert_eq!(describe_object("actual.co"), describe_object("expected.co"), "{name}");
    }
    let script = format!(
        "{ASSEMBLE} -mcpu=gfx942 init-array-tags.s -o in.o
        ld.lld-22 -shared -soname lib.so -rpath /lib -z now in.o -o expected.co; wavesmith opt expected.co -o actual.co"
    );
    run_script(&directory, &script);
    assert_eq!(describe_object("actual.co"), describe_object("expected.co"));
}
