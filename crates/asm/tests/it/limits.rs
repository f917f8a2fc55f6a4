//! Input past a limit is rejected at its line, and input that merely looks costly is not.

use crate::{code, format_errors, read, try_read};

#[test]
fn assembly_past_a_limit_gets_one_error() {
    let doubling: String =
        (0..40).map(|level| format!(".macro m{level} a\nm{} \\a\\a\n.endm\n", level + 1)).collect();
    let parameters: String = (0..1000).map(|number| format!(" p{number}")).collect();
    let aligned: String = (0..100).map(|number| format!(".section s{number}\n.p2align 24\n")).collect();
    let sections: String = (0..20_010).map(|number| format!(".section s{number}\n")).collect();
    let tokens = format!("// st.token:{}1\n.rept 3000\ns_nop 0\n.endr", "1,".repeat(2000));
    for (source, line, message) in [
        (".rept 100000000000\n.endr".to_owned(), 1, "iterations"),
        (".rept 10000000\n; a comment that is long enough\n.endr".to_owned(), 1, "64 MiB"),
        (".fill 1<<40, 8".to_owned(), 1, "256 MiB"),
        (format!(".long {}1", "(".repeat(100_000)), 1, "nest"),
        (format!(".long x{}", "*x".repeat(100_000)), 1, "nests"),
        (format!("{doubling}m0 \"{}\"", "x".repeat(1 << 20)), 121, "64 MiB"),
        (format!(".macro m{parameters}\n.endm\n.rept 100000\nm\n.endr"), 4, "64 MiB"),
        (format!("x = y\n.data\n.rept 5000\n.byte {}x\n.endr", "x,".repeat(1000)), 4, "symbolic terms"),
        (tokens, 2, "tokens"),
        (aligned, 34, "256 MiB"),
        (sections, 19_999, "sections"),
        ("\n".repeat(4_000_001), 4_000_001, "lines"),
        (format!("\n;{}", "x".repeat(16 << 20)), 2, "longer than 16 MiB"),
    ] {
        let errors = format_errors(&try_read(source).map(drop).unwrap_err());
        assert!(errors.starts_with(&format!("{line}:")) && errors.contains(message), "{message}: {errors}");
        assert_eq!(errors.lines().count(), 1, "{errors}");
    }
    let errors = try_read(".space b - a + 1\na: .space b - a + 1\nb:").map(drop).unwrap_err();
    assert!(format_errors(&errors).contains("depends on itself"));
}

#[test]
fn words_on_one_line_are_code_as_on_many() {
    let (apart, together) = (".long 0xbf800000\n.long 0xbfb00000", ".long 0xbf800000, 0xbfb00000");
    assert_eq!((code(apart), read(together).functions[0].code.len()), (code(together), 2));
}
