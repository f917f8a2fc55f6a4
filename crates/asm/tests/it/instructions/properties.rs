//! The queries and builders of the instruction tables, on instructions written as text.

use wavesmith_asm::format_instruction;
use wavesmith_isa::{
    Arch, BankSlot, Counter, DppControl, Events, Instruction, MatrixFormat, MemoryKind, Retention, Scope,
    Spaces, Target, TemporalHint, Traits, Variant, Wait,
};

use super::round_trips::examples;

fn on(arch: Arch, line: &str) -> Instruction {
    super::parse(line, Target::new(arch))
}

fn text(instruction: &Instruction) -> String {
    format_instruction(instruction, Target::new(instruction.opcode.arch()))
}

#[test]
fn the_forms_of_an_operation_access_the_same_registers() {
    let accesses = |instruction: &Instruction, target| {
        let mut all = Vec::new();
        instruction.for_each_access(target, |access| all.push(access));
        all
    };
    for (short, target) in examples().filter(|(example, _)| example.opcode.variant() == Variant::E32) {
        let Ok(long) = wavesmith_asm::parse_instruction(&text(&short).replace("_e32", "_e64"), target) else {
            continue;
        };
        assert_eq!(long.opcode.operation(), short.opcode.operation(), "{}", text(&short));
        assert_eq!(accesses(&long, target), accesses(&short, target), "{}", text(&short));
        assert_eq!(long.shortest(), short);
    }
}

#[test]
fn every_memory_instruction_says_what_it_touches() {
    for (example, _) in examples().filter(|(example, _)| example.is(Traits::SMEM | Traits::VMEM | Traits::DS))
    {
        assert!(example.memory().is_some() || example.is(Traits::BOUNDARY), "{}", text(&example));
        let has_result = example.opcode.operands().iter().any(|spec| spec.mode.writes());
        assert!(!has_result || !example.events().is_empty(), "{}", text(&example));
    }
}

#[test]
fn modifiers_decide_what_an_access_is() {
    let copy = on(Arch::Gfx942, "buffer_load_dword v1, s[0:3], 0 offen lds").memory().unwrap();
    assert_eq!((copy.kind, copy.writes), (MemoryKind::CopyToLds, Spaces::LDS));
    assert_eq!(on(Arch::Gfx942, "global_atomic_add v[0:1], v2, off").events(), Events::VECTOR_STORE);
    assert_eq!(on(Arch::Gfx942, "global_atomic_add v3, v[0:1], v2, off sc0").events(), Events::VECTOR_LOAD);
}

#[test]
fn bank_slots_follow_the_encoding() {
    use BankSlot::{Dst, Src0, Src1, Src2};
    let slots = |line| {
        on(Arch::Gfx1250, line).opcode.operands().iter().filter_map(|spec| spec.bank_slot).collect::<Vec<_>>()
    };
    assert_eq!(slots("v_fmamk_f32 v0, v1, 3.0, v2"), [Dst, Src0, Src2]);
    assert_eq!(slots("ds_store_2addr_b32 v0, v1, v2"), [Src0, Src1, Src2]);
    assert_eq!(slots("global_store_b32 v[0:1], v2, off"), [Src0, Src1]);
    assert_eq!(slots("global_load_async_to_lds_b32 v2, v[0:1], off"), [Dst, Src0]);
    assert_eq!(slots("buffer_store_b32 v0, v1, s[0:3], null offen"), [Dst, Src0]);
    assert_eq!(slots("v_movreld_b32 v0, v1"), [Dst, Src0]);
}

#[test]
fn waits_are_built_and_read_back() {
    let spelled = |arch, wait: Wait| {
        let mut instructions = Vec::new();
        wait.for_each_instruction(arch, |instruction| instructions.push(instruction));
        assert_eq!(instructions.iter().filter_map(Instruction::wait).fold(Wait::NONE, Wait::merge), wait);
        instructions.iter().map(text).collect::<Vec<_>>()
    };
    let wait = Wait::on(Counter::Load, 17).and(Counter::Ds, 2);
    assert_eq!(spelled(Arch::Gfx942, wait), ["s_waitcnt vmcnt(17) lgkmcnt(2)"]);
    assert_eq!(
        spelled(Arch::Gfx1250, wait.and(Counter::Store, 0).and(Counter::VaVdst, 3)),
        ["s_wait_loadcnt_dscnt 0x1102", "s_wait_storecnt 0x0", "s_wait_alu depctr_va_vdst(3)"]
    );
    assert_eq!(on(Arch::Gfx1250, "s_wait_loadcnt 200").wait(), Some(Wait::on(Counter::Load, 8)));
    assert_eq!(on(Arch::Gfx1250, "s_wait_loadcnt 63").wait(), Some(Wait::NONE));
}

#[test]
fn pairs_are_legal_and_mean_the_same() {
    let pair =
        |arch, first, second| Instruction::pair(&on(arch, first), &on(arch, second), Target::new(arch));
    let size = |arch, first, second| pair(arch, first, second).map(|dual| dual.size());
    let dual = pair(Arch::Gfx1201, "v_add_nc_u32 v1, v2, v3", "v_mul_f32_e64 v4, v5, v6").unwrap();
    assert_eq!(text(&dual), "v_dual_mul_f32 v4, v5, v6 :: v_dual_add_nc_u32 v1, v2, v3");
    assert_eq!(size(Arch::Gfx1201, "v_add_f32 v0, v2, v3", "v_mul_f32 v4, v5, v6"), None);
    assert_eq!(size(Arch::Gfx1250, "v_add_f32 v0, v2, v3", "v_mul_f32 v4, -v5, v6"), Some(12));
    assert_eq!(size(Arch::Gfx1250, "v_add_f32 v1, v2, v3", "v_mul_f32 v4, v1, v6"), None);
    assert_eq!(size(Arch::Gfx1250, "v_add_f32 v1, v2, v3 clamp", "v_mul_f32 v4, v5, v6"), None);
    assert_eq!(size(Arch::Gfx1250, "v_add_f32 v1, 3.0, v3", "v_mul_f32 v4, 5.0, v6"), None);
    assert_eq!(size(Arch::Gfx1250, "v_add_f32 v1, v258, v3", "v_mul_f32 v4, v5, v6"), None);
}

#[test]
fn cache_policies_are_set_in_each_targets_spelling() {
    let streamed = |arch, line| {
        let mut access = on(arch, line);
        assert!(
            access.set_scope(Scope::Device)
                && access.set_temporal_hint(TemporalHint::Access(Retention::NonTemporal))
        );
        assert_eq!(access.scope(), Scope::Device);
        (access.set_non_volatile(true), text(&access))
    };
    assert_eq!(
        streamed(Arch::Gfx942, "flat_store_dword v[0:1], v2"),
        (false, "flat_store_dword v[0:1], v2 nt sc1".into())
    );
    assert_eq!(
        streamed(Arch::Gfx1250, "flat_store_b32 v[0:1], v2"),
        (true, "flat_store_b32 v[0:1], v2 th:TH_STORE_NT scope:SCOPE_DEV nv".into())
    );
}

#[test]
fn matrix_formats_decide_the_passes() {
    let wide = on(Arch::Gfx950, "v_mfma_f32_16x16x128_f8f6f4 v[0:3], v[4:11], v[12:15], 0 blgp:4");
    let narrow = on(Arch::Gfx950, "v_mfma_f32_16x16x128_f8f6f4 v[0:3], v[4:9], v[12:15], 0 cbsz:2 blgp:4");
    assert_eq!(narrow.matrix_formats(), Some([MatrixFormat::Fp6, MatrixFormat::Fp4]));
    assert_eq!((wide.timing().busy, narrow.timing().busy), (8, 4));
}

#[test]
fn constants_and_controls_are_typed() {
    assert_eq!(on(Arch::Gfx1250, "v_add_f16 v0, 1.0, v1").constant(1), Some(0x3c00));
    assert_eq!(on(Arch::Gfx1250, "v_add_f64 v[0:1], 1.5, v[2:3]").constant(1), Some(1.5f64.to_bits()));
    assert_eq!(on(Arch::Gfx942, "s_mov_b64 s[0:1], -1").constant(1), Some(u64::MAX));
    assert_eq!(
        on(Arch::Gfx942, "v_mov_b32 v0, v1 row_ror:4").dpp_control(),
        Some(DppControl::RowRotateRight(4))
    );
    assert_eq!(on(Arch::Gfx942, "global_load_dword v0, v[2:3], off offset:-8").offset(), Some(-8));
}
