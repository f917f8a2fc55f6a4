//! An output assembles to the proved code wherever it is stored, and whatever flags it is assembled with.

use crate::command::{KERNEL, create_directory_with, put, run, shell, text_of};

const CONDITIONAL: &str = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"
  ds_read_b32 v1, v0
  v_mov_b32 v3, 1.0
.ifdef SCALE
  v_mul_f32 v1, 2.0, v1
  v_mov_b32 v3, SCALE
.endif
  v_add_f32 v2, v1, v3
  global_store_dword v0, v2, s[2:3]
  s_endpgm
";

#[test]
fn an_output_defines_the_symbols_of_defsym() {
    let directory = create_directory_with(&[("k.s", CONDITIONAL)]);
    for name in ["out.s", "out.stir"] {
        let script = format!(
            "wavesmith opt -q --defsym SCALE=-3 --defsym UNUSED=1 k.s -o {name}
            wavesmith opt -q --defsym SCALE=-3 k.s -o expected.o
            wavesmith verify expected.o {name}; wavesmith verify --defsym SCALE=-3 k.s {name}"
        );
        assert_eq!(shell(&directory, &script), (0, "equivalent: 1 function proved\n".repeat(2)));
        assert!(!text_of(&directory, name).contains("UNUSED"));
    }
    let (status, output) = run(&directory, "check --defsym SCALE=2 out.s");
    assert!(status == 1 && output.contains("generated with --defsym SCALE=-3"), "{output}");
    for flags in ["", " --defsym SCALE=-3"] {
        assert_eq!(
            run(&directory, &format!("opt -q --canonical out.s{flags}")).1.matches("; guard:").count(),
            1
        );
    }
}

#[test]
fn an_output_rejects_a_symbol_that_was_undefined() {
    let directory = create_directory_with(&[("k.s", CONDITIONAL)]);
    assert_eq!(shell(&directory, "wavesmith opt -q k.s -o out.s; wavesmith verify k.s out.s").0, 0);
    let (status, output) = run(&directory, "asm --defsym SCALE=2 out.s -o out.o");
    assert!(status == 1 && output.contains("generated with SCALE undefined"), "{output}");
    assert_eq!(run(&directory, "opt -O0 k.s"), (0, CONDITIONAL.to_owned()));
}

#[test]
fn fix_leaves_a_source_configurable_unless_it_expands_a_macro() {
    let directory = create_directory_with(&[("k.s", CONDITIONAL)]);
    assert_eq!(run(&directory, "check --fix --defsym SCALE=2 k.s").0, 0);
    assert_eq!(text_of(&directory, "k.s"), CONDITIONAL.replace("  v_mul", "  s_waitcnt lgkmcnt(0)\n  v_mul"));
    put(&directory, "k.s", format!(".macro body\n{CONDITIONAL}.endm\nbody\n"));
    assert_eq!(run(&directory, "check --fix --defsym SCALE=2 k.s").0, 0);
    assert!(text_of(&directory, "k.s").contains(".set SCALE, 2\n"));
}

#[test]
fn an_output_in_another_directory_contains_the_included_files() {
    // The wait goes before the first instruction of an included file, and the output directory has a decoy.
    let source =
        KERNEL.replace("  ds_store_b32 v0, v1\n", ".include \"sub/store.inc\"\n") + ".incbin \"table\", 1\n";
    let directory = create_directory_with(&[
        ("in/k.s", &source),
        ("in/sub/store.inc", ".include \"registers.inc\"\n  ds_store_b32 v[address], v1\n"),
        ("in/sub/registers.inc", ".set address, 0"),
        ("in/table", "-\"\\\0\u{e9}7\n"),
        ("out/sub/store.inc", "s_nop 0\n"),
    ]);
    for (options, name) in [("-O2", "k.s"), ("-O2 --emit stir", "k.stir"), ("-O0", "k.s")] {
        let script = format!(
            "wavesmith opt -q {options} in -o out; wavesmith asm out/{name} -o actual.o
            wavesmith opt -q {} in/k.s -o expected.o; cmp expected.o actual.o",
            &options[..3]
        );
        assert_eq!(shell(&directory, &script), (0, String::new()), "{options}");
    }
    assert_eq!(shell(&directory, "wavesmith opt -q in/k.s | wavesmith check -").0, 0);
    assert_eq!(run(&directory, "opt -q in/k.s -o in/new.s").0, 0);
    assert!(text_of(&directory, "in/new.s").contains("\n.include \"sub/store.inc\"\n"));
}

#[test]
fn a_wait_stays_before_a_macro_use_that_has_to_be_expanded() {
    let source = ".macro m, load\n  ds_store_b32 v0, v1 offset:\\+\n.if \\load\n  ds_load_b32 v2, v0\n  \
                  ds_store_b32 v0, v2\n.endif\n.endm\nm 1\n  ds_load_b32 v1, v0\nm 0\n  s_endpgm\n";
    let directory = create_directory_with(&[("k.s", source)]);
    let script = "wavesmith opt -q -O1 --arch gfx1201 k.s -o out.s; wavesmith verify --arch gfx1201 k.s out.s
        wavesmith check --arch gfx1201 out.s";
    assert_eq!(
        shell(&directory, script),
        (0, "equivalent: 1 function proved\nno hazards in 1 file\n".to_owned())
    );
}
