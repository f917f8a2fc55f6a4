//! Encodings that the hardware accepts and LLVM does not, and instructions that cannot be decoded.

use wavesmith_isa::{Arch, Instruction, Opcode, OperandKind};

use crate::command::{create_directory_with, put, run, shell};

#[test]
fn hardware_only_encodings_are_checked_optimized_and_kept() {
    for (arch, dwords, text) in [
        (
            "gfx1250",
            "0xcc3d0038, 0x0bfe2528, 0x80000000",
            "v_fma_mix_f32_bf16 v56, v40, v18, lit(0x80000000)",
        ),
        ("gfx1201", "0xcc200038, 0x0bfe2528, 0x80000000", "v_fma_mix_f32 v56, v40, v18, lit(0x80000000)"),
        ("gfx1250", "0xd9340000, 0x00002700", "ds_store_b64 v0, v[39:40]"),
    ] {
        let source = format!(
            ".amdgcn_target \"amdgcn-amd-amdhsa--{arch}\"\nds_load_b32 v40, v0\n.long {dwords}\n\
             ds_store_b32 v0, v56\ns_endpgm\n"
        );
        let directory = create_directory_with(&[("k.s", &source)]);
        assert_eq!(run(&directory, "asm k.s -o k.o").0, 0);
        let (status, output) = run(&directory, "check --mattr=+wavefrontsize32 k.o");
        assert!(status == 1 && output.contains("reads v40 while ds_load_b32"), "{output}");
        let (status, output) = shell(
            &directory,
            "wavesmith opt -q -O3 --mattr=+wavefrontsize32 k.o -o new.o
            wavesmith verify --mattr=+wavefrontsize32 k.o new.o; wavesmith disasm new.o",
        );
        assert!(status == 0 && output.contains(&format!(".long {dwords} /* decoded: {text}")), "{output}");
        put(&directory, "other.s", source.replace("0x80000000", "0x40000000").replace("2700", "2900"));
        assert_eq!(run(&directory, "verify k.s other.s").0, 1);
    }
}

#[test]
fn verify_compares_decoded_dwords_as_instructions() {
    let (encoded, text) = (".long 0x7e020302\n", "v_mov_b32 v1, v2\n");
    let create_source =
        |code: &str, data: u32| format!("{code}ds_store_b32 v0, v1\ns_endpgm\n.long {data:#x}\n");
    let directory = create_directory_with(&[
        ("a.s", &create_source(encoded, u32::MAX)),
        ("b.s", &create_source(text, u32::MAX)),
        ("c.s", &create_source(encoded, u32::MAX - 1)),
    ]);
    assert_eq!(run(&directory, "verify --arch gfx1201 a.s b.s").0, 0);
    assert!(run(&directory, "verify --arch gfx1201 a.s c.s").1.contains("the data in `.text` differs"));
}

#[test]
fn the_operands_of_an_undecodable_instruction_are_not_decoded() {
    // An unassigned VOP3 opcode, whose second dword and literal are both valid instructions.
    let source = ".long 0xd7ff0000, 0x000200ff, 0xbfb00000\nv_mov_b32 v1, v2\ns_endpgm\n";
    let directory = create_directory_with(&[("k.s", source)]);
    let (_, text) = shell(&directory, "wavesmith asm --arch gfx1201 k.s -o k.o; wavesmith disasm k.o");
    assert!(text.contains("\t.long 0xd7ff0000, 0x000200ff, 0xbfb00000\n"), "{text}");
    assert!(text.ends_with("\tv_mov_b32_e32 v1, v2\n\ts_endpgm\n"), "{text}");
}

#[test]
fn the_encoding_format_gives_the_size_of_every_instruction() {
    for opcode in Arch::ALL.into_iter().flat_map(Opcode::all) {
        let mut bytes = Vec::new();
        Instruction::example(opcode).encode(&mut bytes);
        // Only the opcode tells of an implied literal, or of a scale prefix.
        if bytes.len() < 16 && opcode.operands().iter().all(|spec| spec.kind != OperandKind::Literal) {
            assert_eq!(opcode.arch().measure_encoding(&bytes), bytes.len(), "{}", opcode.name());
        }
    }
}
