//! How code is cut into functions and blocks.

use wavesmith_ir::{BlockId, Exit, Flow, Function, FunctionKind};

use crate::read;

fn only_function(text: &str) -> Function {
    let [function] = read(text).functions.try_into().unwrap();
    function
}

fn block_lengths(function: &Function) -> Vec<usize> {
    function.blocks.iter().map(|block| block.range().len()).collect()
}

fn successors(function: &Function, block: u32) -> Vec<u32> {
    Flow::new(function).successors(BlockId(block)).iter().map(|block| block.0).collect()
}

#[test]
fn functions_start_at_kernels_and_function_symbols() {
    let module = read(
        "s_nop 0
        f: s_nop 0
        .data
        .long 1
        .text
        inner: s_set_pc_i64 s[30:31]
        k: s_endpgm
        s_code_end
        .p2alignl 7, 0xbf9f0000
        .fill 96, 4, 0xbf9f0000
        .type f, @function
        .rodata
        .amdhsa_kernel k
        .amdhsa_next_free_vgpr 5
        .amdhsa_next_free_sgpr 6
        .end_amdhsa_kernel",
    );
    let found: Vec<_> = module
        .functions
        .iter()
        .map(|function| (&*function.name, function.kind, function.code.len()))
        .collect();
    assert_eq!(
        found,
        [
            (".text", FunctionKind::Fragment, 1),
            ("f", FunctionKind::Callable, 2),
            ("k", FunctionKind::Kernel, 1)
        ]
    );
    assert_eq!(module.functions[2].resources.unwrap().next_free_vgpr, 5);
}

#[test]
fn only_labels_that_matter_split_blocks() {
    let function = only_function(
        "s_nop 0
        .Ldebug: s_nop 0
        .Ltable: s_nop 0
        named: s_nop 0
        .p2align 6
        s_endpgm
        .section .debug_ranges
        .quad .Ldebug
        .rodata
        .quad .Ltable",
    );
    assert_eq!(block_lengths(&function), [2, 1, 1, 1]);
    assert_eq!(function.labels.iter().map(|label| label.escapes).collect::<Vec<_>>(), [true, false]);
    assert_eq!(function.blocks[3].alignment, 64);
}

#[test]
fn numeric_distances_become_edges() {
    let function = only_function(
        "s_cbranch_scc0 6
        s_get_pc_i64 s[0:1]
        s_add_co_i32 s2, lit(0x14), 4
        s_add_co_u32 s0, s0, s2
        s_add_co_ci_u32 s1, s1, 0
        s_set_pc_i64 s[0:1]
        s_nop 0
        s_add_pc_i64 -8",
    );
    assert_eq!(block_lengths(&function), [1, 5, 1, 1, 0]);
    assert_eq!([0, 1, 3].map(|block| successors(&function, block)), [vec![1, 2], vec![3], vec![2]]);
}

#[test]
fn words_that_can_run_are_decoded() {
    let function = only_function(
        ".long 0x7e0002ff
        .long 0x12345678, 0xbfa00001
        .long 0xbf800000
        s_endpgm
        table: .long 0xffffffff",
    );
    let names: Vec<_> = function.code.iter().map(|inst| inst.opcode.name()).collect();
    assert_eq!(names, ["v_mov_b32_e32", "s_branch", "s_nop", "s_endpgm"]);
    assert_eq!((successors(&function, 0), &function.opaque), (vec![2], &None));
    assert_eq!(Flow::new(&function).exit(BlockId(2)), Exit::End);
}

#[test]
fn an_opaque_function_has_a_reason() {
    for (text, line, reason) in [
        ("s_nop 0\n.long 0xffffffff\ns_endpgm", 2, "cannot be decoded"),
        ("s_branch 1\nv_mov_b32 v0, 0x1234\ns_endpgm", 1, "is not an instruction"),
        ("a: s_nop 0\nb:\n.if b-a > 4\ns_nop 0\n.endif", 3, "size of its code"),
    ] {
        let module = read(text);
        let (source, found) = module.functions[0].opaque.clone().expect(text);
        assert!(module.file_and_line(source).1 == line && found.contains(reason), "{text}: {found}");
    }
}

#[test]
fn comments_pin_and_tag_instructions() {
    let function = only_function(
        ".macro two
        s_nop 4
        s_nop 5
        .endm
        ds_load_b32 v0, v1 // st.token:1, 2
        ; wavesmith: pin
        ; wavesmith: allow(rule-a, rule-b)
        s_nop 1
        s_nop 2 /* Wavesmith: unpin */
        s_nop 3
        two ; st.token:7",
    );
    let pinned: Vec<_> = function.blocks.iter().map(|block| (block.range().len(), block.pinned)).collect();
    assert_eq!(pinned, [(1, false), (2, true), (3, false)]);
    let tokens: Vec<Vec<u32>> =
        function.code.iter().map(|inst| function.tokens_of(inst.origin).collect()).collect();
    assert_eq!(tokens, [vec![1, 2], vec![], vec![], vec![], vec![7], vec![7]]);
    let second = function.code[1].origin.source().unwrap();
    assert_eq!(function.allowed_rules, [(second, "rule-a".to_owned()), (second, "rule-b".to_owned())]);
}

#[test]
fn a_function_is_cut_alike_whether_its_type_comes_before_or_after_its_label() {
    let code =
        "s_endpgm\n.p2align 8\nf:\n.type g,@function\ng:\ns_nop 0\ns_endpgm\n.p2align 7\nh:\ns_endpgm\n";
    let types = ".type f,@function\n.type h,@function\n";
    for text in [format!("{types}{code}"), format!("{code}{types}")] {
        let functions = read(text).functions.into_iter();
        let found =
            functions.map(|function| (function.name, function.code.len(), function.blocks[0].alignment));
        assert_eq!(
            Vec::from_iter(found),
            [(".text".into(), 1, 4), ("f".into(), 2, 256), ("h".into(), 1, 128)]
        );
    }
}
