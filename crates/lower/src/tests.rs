use wavesmith_isa::{Arch, Target};

use super::*;

fn create_matrix(emitter: &mut Emitter, class: Class, name: &str) -> Buffer {
    let sizes = vec![Integer::from_constant(8, 64), Integer::from_constant(16, 64)];
    Buffer {
        base: Integer::from_dwords(&emitter.create_external(class, name, "4", 2), 64),
        element_bytes: 4,
        offset: Integer::from_constant(0, 64),
        strides: emitter.compute_contiguous_strides(&sizes),
        sizes,
    }
}

fn create_access(indices: &[Dword]) -> BufferAccess {
    BufferAccess { indices: indices.to_vec(), index_offset: 0, sgpr_offset: Dword::ZERO, bounds_check: true }
}

fn load_from_matrix(arch: Arch, class: Class, name: &str) -> String {
    let mut emitter = Emitter::new(Target::new(arch), "t");
    let buffer = create_matrix(&mut emitter, class, name);
    let (row, result) = (
        emitter.create_external(Class::Vector, "v", "0", 1),
        emitter.create_external(Class::Vector, "v", "Out", 2),
    );
    emitter.emit_load(&buffer, &create_access(&[row[0], Dword::Constant(2)]), 64, &result).unwrap();
    emitter.finish()
}

#[test]
fn a_load_gets_its_descriptor_and_offset() {
    let expected = "\
\ts_and_b32 %s_t3, 0xffff, s[5]
\tv_lshlrev_b32 %v_t4, 4, v[0]
\tv_lshlrev_b32 %v_t5, 2, %v_t4
\ts_mov_b32 %s_t6[0], s[4]
\ts_mov_b32 %s_t6[1], %s_t3
\ts_mov_b32 %s_t6[2], 0x200
\ts_mov_b32 %s_t6[3], 0x27000
\tbuffer_load_dwordx2 v[Out+0:Out+1], %v_t5, %s_t6[0:3], 0 offen offset:8
";
    assert_eq!(load_from_matrix(Arch::Gfx942, Class::Scalar, "s"), expected);
}

#[test]
fn only_a_base_in_vgprs_requires_a_waterfall_loop() {
    assert!(!load_from_matrix(Arch::Gfx1250, Class::Scalar, "s").contains("exec"));
    let text = load_from_matrix(Arch::Gfx1250, Class::Vector, "v");
    assert_eq!(
        (text.matches("v_readfirstlane_b32").count(), text.matches("s_cbranch_execnz").count()),
        (2, 1)
    );
}

#[test]
fn the_indices_must_match_the_rank() {
    let mut emitter = Emitter::new(Target::new(Arch::Gfx1201), "t");
    let buffer = create_matrix(&mut emitter, Class::Scalar, "s");
    let error = emitter.emit_store(&buffer, &create_access(&[Dword::ZERO]), 32, &[Dword::ZERO]).unwrap_err();
    assert_eq!(error, "expected 2 indices for a buffer of rank 2, found 1");
}

#[test]
fn constants_fold_as_integers_of_their_width() {
    use IntegerOperation::*;
    let mut emitter = Emitter::new(Target::new(Arch::Gfx942), "t");
    let samples: [i64; 9] = [0, 1, -1, 7, -100, 0x7fff_ffff, 0xffff_ffff, 0x1234_5678_9abc, i64::MIN + 1];
    for (bits, x, y) in
        [8, 32, 64].into_iter().flat_map(|bits| samples.map(|x| samples.map(|y| (bits, x, y)))).flatten()
    {
        let [a, b] = [x, y].map(|value| Integer::from_constant(value as u64, bits));
        let [x, y] = [x, y].map(|value| value << (64 - bits) >> (64 - bits));
        let amount = y as u64 % u64::from(bits);
        for (operation, b, expected) in [
            (Add, b, x.wrapping_add(y)),
            (Subtract, b, x.wrapping_sub(y)),
            (Multiply, b, x.wrapping_mul(y)),
            (Min { signed: true }, b, x.min(y)),
            (ShiftLeft, a.with_value(amount), x << amount),
            (ShiftRight { signed: true }, a.with_value(amount), x >> amount),
            (ShiftRight { signed: false }, a.with_value(amount), (a.as_constant().unwrap() >> amount) as i64),
        ] {
            assert_eq!(
                emitter.emit_integer_operation(operation, a, b),
                a.with_value(expected as u64),
                "{x} {operation:?} {y}"
            );
        }
        if y != 0 {
            let expected = (a.with_value(x.wrapping_div(y) as u64), a.with_value(x.wrapping_rem(y) as u64));
            assert_eq!(emitter.divide(a, b, true), expected, "{x} / {y}");
        }
    }
    assert_eq!(emitter.finish(), "");
}
