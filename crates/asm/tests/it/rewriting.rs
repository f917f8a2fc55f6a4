//! The text that the writer gives for functions that a pass has changed.

use wavesmith_asm::{self as asm, WriteOptions};
use wavesmith_ir::{Function, Inst, Module, Origin, Reason};
use wavesmith_isa::{Instruction, Operand};

use crate::read;

fn made(line: &str, function: &Function) -> Inst {
    Inst { instruction: asm::parse_instruction(line, function.target).unwrap(), origin: Origin::UNEXPLAINED }
}

/// Inserts before the instruction at `position`, in its block.
fn insert(function: &mut Function, position: usize, line: &str) {
    function.code.insert(position, made(line, function));
    let last = function.blocks.len() - 1;
    for (index, block) in function.blocks.iter_mut().enumerate() {
        block.start += u32::from(block.start as usize > position);
        block.end += u32::from(block.end as usize > position || index == last);
    }
}

fn remove(function: &mut Function, position: usize) {
    function.code.remove(position);
    for block in &mut function.blocks {
        block.start -= u32::from(block.start as usize > position);
        block.end -= u32::from(block.end as usize > position);
    }
}

fn written(module: &Module) -> String {
    String::from_utf8(asm::write(module, &WriteOptions { canonical: false, explain: true })).unwrap()
}

/// Also checks that the text reads back as the changed code.
#[track_caller]
fn rewritten(text: &str, change: impl FnOnce(&mut Function)) -> String {
    let mut module = read(text);
    change(&mut module.functions[0]);
    let text = written(&module);
    let listing = |module: &Module| -> Vec<String> {
        module.functions[0].code.iter().map(|inst| asm::format_instruction(inst, module.target)).collect()
    };
    assert_eq!(listing(&read(&text)), listing(&module), "{text}");
    text
}

#[test]
fn comments_travel_with_their_instruction() {
    let text = "f:\n; %bb.0:\n  s_nop 1 ; one\n\n  s_nop 2\n  // about three\n  /* more */\n  s_nop  3 // three\n  .cfi_undefined 16\n";
    let expected = "f:\n; %bb.0:\n  // about three\n  /* more */\n  s_nop  3 // three\n  s_nop 1 ; one\n\n  s_nop 2\n  .cfi_undefined 16\n";
    assert_eq!(rewritten(text, |function| function.code.rotate_right(1)), expected);
}

#[test]
fn new_instructions_follow_the_file_s_style() {
    let text = "\u{feff}a: s_nop 1\r\n    ; note\r\n    s_nop 2";
    let changed = rewritten(text, |function| {
        insert(function, 2, "s_nop 9");
        insert(function, 1, "s_wait_dscnt 0");
        insert(function, 0, "s_nop 7");
        function
            .reasons
            .push(Reason { producer: function.code[1].origin.source(), ..Reason::plain("a reason") });
        function.code[2].origin = Origin::inserted(0);
    });
    let expected = "a:\r\n    s_nop 7\r\n s_nop 1\r\n    s_wait_dscnt 0x0 ; why: a reason (input line 1)\r\n    ; note\r\n    s_nop 2\r\n    s_nop 9\r\n";
    assert_eq!(changed, expected);
}

#[test]
fn a_deleted_instruction_leaves_only_its_author_s_comments() {
    let text = " ; wavesmith: allow(x)\n ; before\n s_nop 1 ; beside\n s_set_vgpr_msb 0 ; msbs: dst=0\n s_nop 2 ; why: old\n s_endpgm\n";
    let changed = rewritten(text, |function| (0..2).for_each(|_| remove(function, 0)));
    assert_eq!(changed, " ; before\n ; beside\n s_nop 2\n s_endpgm\n");
}

#[test]
fn a_moved_instruction_keeps_its_names_only_while_they_mean_the_same() {
    let text =
        "a = 1\nb = 1\ns_mov_b32 s[a], 0\ns_mov_b32 s[b+1], 0\na = 5\nb = 1\ns_nop 1\ns_nop 2\ns_nop 3\n";
    let expected =
        "a = 1\nb = 1\na = 5\nb = 1\ns_nop 1\ns_nop 2\ns_nop 3\ns_mov_b32 s1, 0\ns_mov_b32 s[b+1], 0\n";
    assert_eq!(rewritten(text, |function| function.code.rotate_left(2)), expected);
}

const PAIR: &str = ".macro pair n\n.if \\n\n s_nop \\n\n last = \\n\n.else\n junk\n.endif\n s_nop \\@\n.exitm\n junk\n.endm\n";

#[test]
fn a_macro_is_expanded_only_at_the_use_that_changes() {
    let text = format!("{PAIR} pair 5\n pair 6 ; second\n pair 7\n s_nop last\n");
    let changed = rewritten(&text, |function| {
        insert(function, 4, "v_nop");
        insert(function, 3, "v_nop");
    });
    let expected = " pair 5\n ; expanded: pair 6 ; second\n.macro expanded_macro ; keeps the count in \\@\n.endm\nexpanded_macro\n \
                    s_nop 6\n last = 6\n v_nop\n s_nop 1\n v_nop\n pair 7\n s_nop last\n";
    assert_eq!(changed.strip_prefix(PAIR).unwrap(), expected);
}

#[test]
fn uses_that_count_themselves_are_expanded_after_one_is() {
    let text = ".macro m\ns_nop \\+\n.endm\nm\nm\nm\n";
    let changed = rewritten(text, |function| function.code[1].operands[0] = Operand::Immediate(9));
    assert!(changed.ends_with("m\n; expanded: m\ns_nop 9\n; expanded: m\ns_nop 2\n"), "{changed}");
}

#[test]
fn a_repetition_is_written_out_when_it_changes() {
    let changed =
        rewritten("i = 0\n.rept 2\n s_nop i\n i = i + 1\n.endr\n", |function| insert(function, 1, "v_nop"));
    assert_eq!(changed, "i = 0\n; expanded: .rept 2\n s_nop i\n i = i + 1\n v_nop\n s_nop i\n i = i + 1\n");
}

#[test]
fn debug_lines_travel_with_their_instruction() {
    let text = ".file 1 \"a\"\n.loc 1 1\ns_nop 1\n.loc 1 2 0 is_stmt 0\ns_nop 2\n.file 2 \"b\"\n.loc 2 3\ns_nop 3\ns_nop 4\n";
    let expected = ".file 1 \"a\"\n.loc 1 1\n.file 2 \"b\"\n.loc 2 3 is_stmt 0\ns_nop 3\n.loc 1 1 is_stmt 1\ns_nop 1\n\
                    .loc 1 2 0 is_stmt 0\ns_nop 2\n.loc 2 3\ns_nop 4\n";
    assert_eq!(rewritten(text, |function| function.code[..3].rotate_right(1)), expected);
}

#[test]
fn numeric_branches_get_labels_once_code_moves() {
    let changed =
        rewritten("s_branch 1\ns_nop 1\n.long 0xbfb00000 ; end\n", |function| insert(function, 1, "v_nop"));
    assert_eq!(changed, "s_branch .Lws_0_0\nv_nop\ns_nop 1\n.Lws_0_0:\ns_endpgm ; end\n");
}

#[test]
fn lowered_registers_keep_their_names() {
    let mut module = read("acc = 256\nv_add_f32 v[acc+8], v300, v1 ; sum\n");
    let function = &mut module.functions[0];
    let lowered: Instruction = made("v_add_f32 v8, v44, v1", function).instruction;
    function.code[0].instruction = lowered;
    insert(function, 0, "s_set_vgpr_msb 0x41");
    assert_eq!(
        written(&module),
        "acc = 256\ns_set_vgpr_msb 0x41\nv_add_f32 v[acc+8-256] /*v264*/, v44 /*v300*/, v1 ; sum\n"
    );
}

#[test]
fn register_counts_follow_their_function() {
    let text = include_str!("../../../object/tests/fixtures/linking.s");
    let mut module = read(text);
    let resources = module.functions[1].resources.as_mut().unwrap();
    (resources.next_free_vgpr, resources.next_free_sgpr) = (12, 40);
    let expected = text
        .replace("next_free_vgpr vgprs", "next_free_vgpr 12")
        .replace("next_free_sgpr 32", "next_free_sgpr 40")
        .replace(".sgpr_count: 38", ".sgpr_count: 46")
        .replace(".vgpr_count: 9", ".vgpr_count: 12");
    assert_eq!(written(&module), expected);
}

#[test]
fn any_order_of_any_source_reads_back() {
    let text = format!(
        "{PAIR}.file 1 \"a\"\nx = 1\nl: pair 1\n.loc 1 1\n.rept 2\nx = x + 1\n/* a */ s_mov_b32 s[x], x // b\n.irp n, 2, 3\npair \\n\n.endr\n.endr\n\
         .data\n.long 1\n.text\n.if 1\n.loc 1 2\n.long 0xbf800001, 0xbf800002\n.endif\n.Ltmp: s_nop x"
    );
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        rewritten(&text, |function| {
            for _ in 0..random.usize(1..6) {
                let (from, to) = (random.usize(..function.code.len()), random.usize(..function.code.len()));
                match random.u8(..3) {
                    0 => function.code.swap(from, to),
                    1 => remove(function, from),
                    _ => insert(function, from + to % 2, "v_nop"),
                }
            }
        });
    }
}
