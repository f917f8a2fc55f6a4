//! Input that is meant for another tool gets one error that names it.

use crate::command::{KERNEL, create_directory_with, put, run};

#[test]
fn a_preprocessor_directive_is_an_error() {
    for (name, line) in [
        ("k.S", "#ifdef DOUBLE"),
        ("k.S", "# else"),
        ("k.s", "#if USE_WAIT"),
        ("k.s", "#include \"defs.h\""),
        ("k.s", "  #define USE_WAIT 0"),
        ("k.s", "#  define load(x) ds_load_b32 x, v0"),
        ("k.s", "# define acc v4"),
        ("k.s", "# ifndef FAST"),
        ("k.s", "# endif // FAST"),
    ] {
        let directory = create_directory_with(&[(name, &format!(".if 0\n{line}\n.endif\n{KERNEL}"))]);
        put(&directory, "outer.s", format!(".include \"{name}\"\n"));
        for command in [format!("check {name}"), format!("opt {name}"), "asm outer.s -o k.o".to_owned()] {
            let (status, output) = run(&directory, &command);
            assert!(status == 1 && output.starts_with(&format!("{name}:2:")), "{line}: {output}");
            assert!(output.contains("C preprocessor") && output.contains("`clang -E`"), "{output}");
            assert_eq!(output.matches("error:").count(), 1);
        }
    }
    let directory = create_directory_with(&[("k.s", &format!("#ifdef DOUBLE\n#endif\n{KERNEL}"))]);
    assert!(run(&directory, "stinkytofu-opt k.s --emit-asm").1.contains("C preprocessor"));
    put(&directory, "k.stir", "#ifdef DOUBLE\n\"st.s_endpgm\"()\n#endif\n");
    assert!(run(&directory, "check k.stir").1.starts_with("k.stir:1:1: error: C preprocessor"));
}

#[test]
fn other_hash_lines_are_comments() {
    let comments = "# 1 \"k.S\"\n# if the tile is odd, skip it\n# else continue\n# define the loop counter\n\
                    # define LDS layout\n# include padding\n#----\n/*\n#include <hip/hip_runtime.h>\n*/\n; #endif\n";
    let text = format!("{comments}{KERNEL}");
    assert_eq!(run(&create_directory_with(&[("k.s", &text)]), "opt -O0 k.s"), (0, text));
}

#[test]
fn another_format_gets_one_error() {
    let listing = "\nk.co:\tfile format elf64-amdgpu\n\nDisassembly of section .text:\n\n\
                   0000000000001500 <k>:\n\ts_endpgm // 000000001500: BFB00000\n";
    for (name, contents, expected) in [
        ("k.s", listing.as_bytes(), "k.s:2:1: error: expected assembly, found a listing from llvm-objdump"),
        ("k.mlir", b"ML\xefR\x0dMLIR22.1.8\0", "k.mlir: error: MLIR bytecode is not supported"),
        ("k.o", b"BC\xc0\xde\x35\x14\0\0", "k.o: error: LLVM bitcode is not supported"),
    ] {
        let directory = create_directory_with(&[]);
        put(&directory, name, contents);
        let (status, output) = run(&directory, &format!("opt --arch gfx1250 {name}"));
        assert!(
            status == 1 && output.starts_with(expected) && output.matches("error:").count() == 1,
            "{output}"
        );
    }
}
