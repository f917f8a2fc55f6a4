//! The modifiers after an instruction's operands, and how each is spelled.

mod apply;
mod parse;
mod print;

use std::ops::Range;

use wavesmith_isa::{Arch, Modifier, Opcode, OperandKind, Traits};

pub(super) use apply::{apply_modifiers, check_presence, find_field};
pub(super) use parse::parse;
pub use print::format_dpp_control;
pub(super) use print::{has_standard_spelling, print, print_scalar_offset};

pub(super) struct WrittenModifier<'text> {
    pub(super) modifier: Modifier,
    value: i64,
    /// The name after `th:`, whose value depends on the opcode.
    hint: &'text [u8],
    pub(super) range: Range<usize>,
}

#[derive(Clone, Copy)]
enum Style {
    Flag,
    Decimal,
    Hex,
    /// `[a,b,c]`, with this many bits in each element.
    List(u8),
    Names(&'static [&'static str]),
    Own,
}

const SELECTS: &[&str] = &["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"];
const DIMENSIONS: &[&str] = &["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"];
const DIMENSION_PREFIX: &str = "SQ_RSRC_IMG_";
const OUTPUT_SCALES: [&str; 4] = ["mul:1", "mul:2", "mul:4", "div:2"];

/// The DPP controls that have an argument: the name, the argument's range, and the bits for its first value.
const DPP_CONTROLS: [(&str, std::ops::RangeInclusive<i64>, i64); 11] = [
    ("row_shl", 1..=15, 0x101),
    ("row_shr", 1..=15, 0x111),
    ("row_ror", 1..=15, 0x121),
    ("wave_shl", 1..=1, 0x130),
    ("wave_rol", 1..=1, 0x134),
    ("wave_shr", 1..=1, 0x138),
    ("wave_ror", 1..=1, 0x13c),
    ("row_bcast", 15..=15, 0x142),
    ("row_bcast", 31..=31, 0x143),
    (ROW_SHARE, 0..=15, 0x150),
    ("row_xmask", 0..=15, 0x160),
];
/// A placeholder for the target's own name of this control.
const ROW_SHARE: &str = "";
const DPP_MIRRORS: [(&str, i64); 2] = [("row_mirror", 0x140), ("row_half_mirror", 0x141)];

#[inline]
fn get_style(modifier: Modifier) -> Style {
    use Modifier::*;
    match modifier {
        Offen | Idxen | Lds | Gds | Tfe | ScaleOffset | Nv | Glc | Sc0 | Sc1 | Nt | Unorm | R128 | A16
        | Lwe | D16 | Done | RowEn | Clamp | MatrixAReuse | MatrixBReuse => Style::Flag,
        Offset | Offset0 | Offset1 | WaitExp | WaitVaVdst | WaitVmVsrc | ByteSel | ScaleSel | Cbsz | Abid
        | Blgp | IndexKey | BoundCtrl | Fi => Style::Decimal,
        Dmask | RowMask | BankMask => Style::Hex,
        OpSel | OpSelHi | NegLo | NegHi | Neg => Style::List(1),
        Dpp8 => Style::List(3),
        Scope => Style::Names(&["SCOPE_CU", "SCOPE_SE", "SCOPE_DEV", "SCOPE_SYS"]),
        MatrixAFmt | MatrixBFmt => Style::Names(&[
            "MATRIX_FMT_FP8",
            "MATRIX_FMT_BF8",
            "MATRIX_FMT_FP6",
            "MATRIX_FMT_BF6",
            "MATRIX_FMT_FP4",
        ]),
        MatrixAScale | MatrixBScale => Style::Names(&["MATRIX_SCALE_ROW0", "MATRIX_SCALE_ROW1"]),
        MatrixAScaleFmt | MatrixBScaleFmt => {
            Style::Names(&["MATRIX_SCALE_FMT_E8", "MATRIX_SCALE_FMT_E5M3", "MATRIX_SCALE_FMT_E4M3"])
        }
        DstSel | Src0Sel | Src1Sel => Style::Names(SELECTS),
        DstUnused => Style::Names(&["UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"]),
        Swizzle | Format | Th | Dim | Omod | Bitop3 | Dpp | Dpp8Fi => Style::Own,
    }
}

pub(super) fn is_list(modifier: Modifier) -> bool {
    matches!(get_style(modifier), Style::List(_))
}

fn iter_dpp_controls(arch: Arch) -> impl Iterator<Item = (&'static str, std::ops::RangeInclusive<i64>, i64)> {
    DPP_CONTROLS.into_iter().map(move |(name, amounts, first)| {
        (if name == ROW_SHARE { arch.subtarget().dialect.row_share } else { name }, amounts, first)
    })
}

#[inline]
fn has_positional_offset(opcode: Opcode) -> bool {
    opcode.traits().contains(Traits::SMEM)
        && opcode.operands().iter().any(|spec| spec.kind == OperandKind::Offset)
}
