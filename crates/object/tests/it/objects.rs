//! Code objects, out and back in.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use wavesmith_asm::{self as asm, ReadOptions, WriteOptions};
use wavesmith_ir::FunctionKind;
use wavesmith_isa::Arch;
use wavesmith_object::{self as code_object, Linkage};

use crate::{assemble, options, read, section};

const LINKING: &str = include_str!("../fixtures/linking.s");
const WAVE64: &str = include_str!("../fixtures/wave64.s");
const SMALL: &str = "k: s_endpgm\n.rodata\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 1\n.amdhsa_next_free_sgpr 1\n.end_amdhsa_kernel\n";

fn disassembly(object: &[u8]) -> String {
    String::from_utf8(code_object::disassemble("test.co", object, None).unwrap().text).unwrap()
}

fn get_read_error(object: &[u8], arch: Option<Arch>) -> String {
    code_object::disassemble("test.co", object, arch).unwrap_err().remove(0).message
}

#[test]
fn a_descriptor_leads_to_its_kernel() {
    let bytes = assemble(LINKING, Linkage::Loadable);
    let file = ElfFile64::<LittleEndian>::parse(&*bytes).unwrap();
    let address = |name| file.dynamic_symbols().find(|symbol| symbol.name() == Ok(name)).unwrap().address();
    let descriptor =
        file.section_by_name(".rodata").unwrap().data_range(address("second.kd"), 64).unwrap().unwrap();
    let word = |offset: usize| u32::from_le_bytes(descriptor[offset..][..4].try_into().unwrap());
    assert_eq!(address("second.kd") + u64::from(word(16)), address("second"));
    assert_eq!([word(44), word(48), word(52)], [0x1003f, 0xac037f, 0x80]);
}

#[test]
fn a_disassembly_assembles_back() {
    for (source, linkage) in [LINKING, WAVE64]
        .into_iter()
        .flat_map(|source| [(source, Linkage::Relocatable), (source, Linkage::Loadable)])
    {
        let object = assemble(source, linkage);
        let text = disassembly(&object);
        let again = assemble(&text, linkage);
        assert!(text.contains(".amdhsa_kernel"), "{text}");
        assert_eq!(section(&again, ".note"), section(&object, ".note"), "{text}");
        assert_eq!(section(&again, ".rodata"), section(&object, ".rodata"), "{text}");
        assert_eq!(disassembly(&assemble(disassembly(&again), linkage)), disassembly(&again));
        // The global offset table becomes plain data, which moves it.
        if !text.contains(".got") {
            assert_eq!(section(&again, ".text"), section(&object, ".text"), "{text}");
        }
    }
}

#[test]
fn encodings_that_llvm_has_no_text_for_come_back_as_instructions() {
    let object =
        assemble(".long 0xcc280004, 0x1800cd9e, 0xcc1f44a0, 0x9f50cda0\ns_endpgm", Linkage::Relocatable);
    let text = disassembly(&object);
    assert!(
        text.contains("\tv_pk_mul_f32") && text.contains("\tv_pk_fma_f32") && !text.contains(".long"),
        "{text}"
    );
    let canonical = asm::write(&read(&text), &WriteOptions { canonical: true, explain: false });
    assert_eq!(section(&assemble(canonical, Linkage::Relocatable), ".text"), section(&object, ".text"));
}

#[test]
fn unused_sources_are_encoded_as_the_file_s_dialect_does() {
    let last_word = |triple: &str| {
        let text = format!(".amdgcn_target \"{triple}-gfx1250\"\nv_mov_b32_e64 v1, v2");
        section(&assemble(text, Linkage::Relocatable), ".text").split_off(4)
    };
    assert_eq!(last_word("amdgcn-amd-amdhsa-"), [2, 1, 0, 0]);
    assert_eq!(last_word("amdgpu12.50-amd-amdhsa-unknown"), [2, 1, 1, 2]);
}

#[test]
fn linked_addresses_get_their_labels_back() {
    let text = disassembly(&assemble(LINKING, Linkage::Loadable));
    assert!(text.contains("s_add_u32 s4, s4, helper-.L_") && text.contains("@rel32@hi+12"), "{text}");
}

#[test]
fn a_statement_of_an_object_has_a_kernel_and_an_address() {
    let bytes = assemble(WAVE64, Linkage::Loadable);
    let start = ElfFile64::<LittleEndian>::parse(&*bytes).unwrap().symbol_by_name("wide").unwrap().address();
    let module = code_object::read("test.co", &bytes, &ReadOptions::default()).unwrap();
    let second = module.functions[0].code[1].origin.source().unwrap();
    assert_eq!(module.locate(second).address, Some(("wide".to_owned(), start + 4)));
}

#[test]
fn reserved_descriptor_bits_are_named_and_kept() {
    let mut bytes = assemble(WAVE64, Linkage::Loadable);
    let rodata = ElfFile64::<LittleEndian>::parse(&*bytes)
        .unwrap()
        .section_by_name(".rodata")
        .unwrap()
        .file_range()
        .unwrap()
        .0;
    bytes[rodata as usize + 457 / 8] |= 1 << (457 % 8);
    let found = code_object::disassemble("test.co", &bytes, None).unwrap();
    assert_eq!(
        found.notes[0].message,
        "the descriptor wide.kd is kept as bytes: reserved bits 457:455 are set"
    );
    assert_eq!(section(&assemble(found.text, Linkage::Loadable), ".rodata"), section(&bytes, ".rodata"));
    assert_eq!(
        code_object::read("test.co", &bytes, &ReadOptions::default()).unwrap().functions[0].kind,
        FunctionKind::Kernel
    );
}

#[test]
fn cu_stores_is_bit_457_and_is_stated_only_on_request() {
    let bit = |object: &[u8]| section(object, ".rodata")[457 / 8] >> (457 % 8) & 1;
    let plain = assemble(SMALL, Linkage::Loadable);
    assert!(bit(&plain) == 0 && !disassembly(&plain).contains("cu_stores"));

    let options = ReadOptions { features: vec!["+cu-stores".to_owned()], ..options() };
    let module = asm::read("test.s", SMALL.into(), &options).unwrap();
    assert_eq!(bit(&code_object::write(&module, Linkage::Loadable).unwrap()), 1);
    let text = asm::write(&module, &WriteOptions::default());
    assert_eq!(read(&text).functions[0].target.uses_cu_stores(), Some(true));
    assert!(disassembly(&assemble(&text, Linkage::Loadable)).contains(".amdhsa_uses_cu_stores 1"));

    let errors =
        asm::read("test.s", text, &ReadOptions { arch: Some(Arch::Gfx1201), ..ReadOptions::default() })
            .unwrap_err();
    assert_eq!(errors[0].message, "`.amdhsa_uses_cu_stores` requires gfx1250");
}

#[test]
fn what_cannot_be_linked_is_an_error() {
    for (text, message) in [
        ("s_mov_b32 s0, other@rel32@lo", "`other` is not defined here"),
        ("a: s_mov_b32 s0, a@abs32@lo", "not known before loading"),
        ("s_branch a\n.fill 40000, 4\na: s_endpgm", "out of range"),
        ("v_mov_b32 v300, 0", "s_set_vgpr_msb"),
    ] {
        let errors = code_object::write(&read(text), Linkage::Loadable).unwrap_err();
        assert!(errors[0].message.contains(message) && errors[0].location.span().is_some(), "{errors:?}");
    }
}

fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &(entries.len() as u64).to_le_bytes()].concat();
    let mut offset = 4096;
    for (name, object) in entries {
        bytes.extend(
            [offset, object.len(), name.len()].into_iter().flat_map(|number| (number as u64).to_le_bytes()),
        );
        bytes.extend(name.bytes());
        offset += object.len();
    }
    bytes.resize(4096, 0);
    bytes.extend(entries.iter().flat_map(|entry| entry.1));
    bytes
}

#[test]
fn a_bundle_gives_the_object_for_the_target() {
    let (first, second) = (assemble(LINKING, Linkage::Loadable), assemble(WAVE64, Linkage::Loadable));
    let entries = [
        ("host-x86_64-unknown-linux--", &[][..]),
        ("hipv4-amdgcn-amd-amdhsa--gfx942:xnack-", &first),
        ("hipv4-amdgcn-amd-amdhsa--gfx1201", &second),
    ];
    let plain = bundle(&entries);
    let packed = miniz_oxide::deflate::compress_to_vec_zlib(&plain, 1);
    let compressed = [&b"CCOB\x01\0\0\0"[..], &(plain.len() as u32).to_le_bytes(), &[0; 8], &packed].concat();
    for bytes in [&plain, &compressed] {
        assert_eq!(
            code_object::disassemble("test.co", bytes, Some(Arch::Gfx1201)).unwrap().text,
            disassembly(&second).as_bytes()
        );
        let both = String::from_utf8(code_object::disassemble("test.co", bytes, None).unwrap().text).unwrap();
        assert!(both.contains(&disassembly(&first)) && both.contains(&disassembly(&second)));
        assert!(get_read_error(bytes, Some(Arch::Gfx950)).contains("no object for gfx950"));
    }
    assert_eq!(disassembly(&bundle(&entries[..2])), disassembly(&first));
    assert!(get_read_error(&compressed[..compressed.len() / 2], None).contains("corrupt"));
    assert!(get_read_error(b"CCOB\x01\0\0\0\xff\xff\xff\xff\0\0\0\0\0\0\0\0", None).contains("256 MiB"));
}

#[test]
fn a_damaged_object_is_read_or_rejected() {
    let mut random = fastrand::Rng::with_seed(1);
    for linkage in [Linkage::Relocatable, Linkage::Loadable] {
        let object = assemble(LINKING, linkage);
        (4..object.len())
            .step_by(7)
            .for_each(|length| assert!(get_read_error(&object[..length], None).contains("truncated")));
        for _ in 0..3000 {
            let mut damaged = object.clone();
            for _ in 0..random.usize(1..4) {
                let (at, run) = (random.usize(4..object.len() - 8), if random.bool() { 1 } else { 8 });
                damaged[at..][..run].fill(if random.bool() { 0xff } else { random.u8(..) });
            }
            if let Ok(module) = code_object::read("test.co", &damaged, &ReadOptions::default()) {
                code_object::write(&module, linkage).ok();
            }
        }
    }
}
