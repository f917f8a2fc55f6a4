//! What every command does with its inputs and outputs.

use crate::command::{KERNEL, create_directory_with, run, text_of};

#[test]
fn bad_input_is_shown_and_leaves_the_output_alone() {
    let directory = create_directory_with(&[("bad.s", ".macro m\n\ts_endpgn\n.endm\nm\n"), ("out.s", "old")]);
    let (status, messages) = run(&directory, "opt bad.s --arch gfx942 -o out.s");
    assert!(
        messages.starts_with("bad.s:4:2: error: ") && messages.contains("\n  | \ts_endpgn\n  | \t^^^^^^^^\n"),
        "{messages}"
    );
    assert!(messages.contains("in macro `m` at bad.s:2") && messages.contains("`s_endpgm`"), "{messages}");
    assert_eq!((status, &*text_of(&directory, "out.s")), (1, "old"));
    assert_eq!(run(&directory, "opt missing.s").0, 2);
}

#[test]
fn a_code_object_is_an_input_and_an_output_like_any_other() {
    let directory = create_directory_with(&[("k.s", KERNEL)]);
    assert_eq!(run(&directory, "asm k.s -o k.co"), (0, String::new()));
    let (status, messages) = run(&directory, "check k.co");
    assert!(
        status == 1 && messages.starts_with("k.co:k:0x") && messages.contains("08: error: "),
        "{messages}"
    );
    assert_eq!(run(&directory, "opt k.co -o fixed.hsaco").0, 0);
    assert_eq!(run(&directory, "check fixed.hsaco").0, 0);
    assert!(run(&directory, "disasm fixed.hsaco").1.contains("\ts_wait_dscnt 0x0\n\tds_store_b32"));
    assert_eq!(run(&directory, "disasm k.s").0, 1);
}
