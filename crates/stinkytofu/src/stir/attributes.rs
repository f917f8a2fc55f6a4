//! Maps each field of each `mod.*` attribute to an assembly modifier. The reader and the writer share these tables.

use wavesmith_isa::Counter;

pub(super) struct Field {
    pub(super) name: &'static str,
    /// As assembly spells it.
    pub(super) modifier: &'static str,
    pub(super) kind: FieldKind,
    /// What is printed when the instruction lacks the modifier; `None` leaves the field out.
    pub(super) absent: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FieldKind {
    Flag,
    /// A flag whose value is its own name in quotes.
    NamedFlag,
    /// Omitted from assembly when it is zero.
    Number,
    /// Zero is significant.
    Mask,
    Name,
    List,
    /// An index into these spellings of the whole modifier. An empty one is no modifier.
    Choice(&'static [&'static str]),
    /// The nine bits of a DPP control.
    DppControl,
    /// Assembly text, in the earliest files.
    Text,
    /// It describes one operand or is implied by other fields, so it has no modifier of its own.
    Indirect,
}

const fn define_field(
    name: &'static str,
    modifier: &'static str,
    kind: FieldKind,
    absent: &'static str,
) -> Field {
    Field { name, modifier, kind, absent: Some(absent) }
}

const fn define_optional_field(name: &'static str, modifier: &'static str, kind: FieldKind) -> Field {
    Field { name, modifier, kind, absent: None }
}

const fn define_flag(name: &'static str) -> Field {
    define_field(name, name, FieldKind::Flag, "false")
}

const fn define_indirect_field(name: &'static str) -> Field {
    define_optional_field(name, "", FieldKind::Indirect)
}

const SCOPE: Field = define_optional_field("scope", "scope", FieldKind::Name);
const TH: Field = define_optional_field("th", "th", FieldKind::Name);
const NV: Field = define_optional_field("nv", "nv", FieldKind::NamedFlag);
const OFFSET: Field = define_field("offset", "offset", FieldKind::Number, "0");
const OFFSET12: Field = define_field("offset12", "offset", FieldKind::Number, "0");

macro_rules! selects {
    ($field:literal) => {
        define_field($field, $field, FieldKind::Choice(selects!($field: "DWORD" "BYTE_0" "BYTE_1" "BYTE_2" "BYTE_3" "WORD_0" "WORD_1")), "0")
    };
    ($field:literal: $($value:literal)*) => { &["", $(concat!($field, ":", $value)),*] };
}

/// The key for the modifiers that StinkyTofu has no field for, by their names in assembly.
pub(super) const EXTENSION: &str = "wavesmith";
/// Attributes that describe the code around an instruction. They are preserved but not interpreted.
pub(super) const PRESERVED_KEYS: [&str; 3] = ["label", "call_targets", "ckpt"];

/// Each key with its fields, in the order of their printing.
pub(super) const KEYS: &[(&str, &[Field])] = {
    use FieldKind::*;
    &[
        (
            "ds",
            &[
                define_indirect_field("na"),
                OFFSET,
                define_optional_field("offset0", "offset0", Number),
                define_optional_field("offset1", "offset1", Number),
                define_flag("gds"),
            ],
        ),
        ("flat", &[OFFSET12, define_flag("glc"), define_flag("slc"), define_flag("lds"), SCOPE, TH, NV]),
        ("global", &[OFFSET, TH, SCOPE, NV, define_optional_field("scale_offset", "scale_offset", Flag)]),
        (
            "mubuf",
            &[
                define_flag("offen"),
                OFFSET12,
                define_flag("glc"),
                define_flag("slc"),
                define_flag("nt"),
                define_flag("lds"),
                SCOPE,
                TH,
                NV,
            ],
        ),
        ("cache_scope", &[SCOPE]),
        ("tensor", &[TH, SCOPE, NV]),
        ("smem", &[OFFSET, define_flag("glc"), define_flag("nv"), SCOPE]),
        (
            "sdwa",
            &[
                selects!("dst_sel"),
                define_field(
                    "dst_unused",
                    "dst_unused",
                    Choice(selects!("dst_unused": "UNUSED_PAD" "UNUSED_SEXT" "UNUSED_PRESERVE")),
                    "0",
                ),
                selects!("src0_sel"),
                selects!("src1_sel"),
            ],
        ),
        (
            "dpp",
            &[
                define_indirect_field("isDPP8"),
                define_optional_field("dpp8", "dpp8", List),
                define_optional_field("dppCtrl", "dpp", DppControl),
                define_optional_field("rowMask", "row_mask", Mask),
                define_optional_field("bankMask", "bank_mask", Mask),
                define_field("boundCtrl", "bound_ctrl", Number, "0"),
                define_field("fi", "fi", Number, "0"),
            ],
        ),
        (
            "vop3",
            &[
                define_indirect_field("neg_src0"),
                define_indirect_field("neg_src1"),
                define_indirect_field("neg_src2"),
                define_indirect_field("abs_src0"),
                define_indirect_field("abs_src1"),
                define_indirect_field("abs_src2"),
                define_optional_field("clamp", "clamp", Flag),
                define_optional_field("omod", "omod", Choice(&["", "mul:2", "mul:4", "div:2"])),
            ],
        ),
        (
            "vop3p",
            &[
                define_field("op_sel", "op_sel", List, "[]"),
                define_field("op_sel_hi", "op_sel_hi", List, "[]"),
                define_field("byte_sel", "byte_sel", List, "[]"),
            ],
        ),
        (
            "true16",
            &[
                define_indirect_field("dst0"),
                define_indirect_field("dst1"),
                define_indirect_field("src0"),
                define_indirect_field("src1"),
                define_indirect_field("src2"),
                define_indirect_field("src3"),
            ],
        ),
        (
            "mfma",
            &[
                define_field("reuseA", "matrix_a_reuse", Flag, "false"),
                define_field("reuseB", "matrix_b_reuse", Flag, "false"),
                define_optional_field("negLo", "neg_lo", List),
                define_optional_field("negHi", "neg_hi", List),
                define_indirect_field("numNegSrcs"),
                define_optional_field("inputPermute", "", Text),
                define_optional_field("scaleStr", "", Text),
                define_optional_field("negStr", "", Text),
                define_indirect_field("neg_lo"),
                define_indirect_field("neg_hi"),
            ],
        ),
        (
            "matrix_fmt",
            &[
                define_optional_field("fmtA", "matrix_a_fmt", Name),
                define_optional_field("fmtB", "matrix_b_fmt", Name),
                define_optional_field("scaleFmtA", "matrix_a_scale_fmt", Name),
                define_optional_field("scaleFmtB", "matrix_b_scale_fmt", Name),
                define_optional_field(
                    "scaleSelA",
                    "matrix_a_scale",
                    Choice(selects!("matrix_a_scale": "MATRIX_SCALE_ROW1")),
                ),
                define_optional_field(
                    "scaleSelB",
                    "matrix_b_scale",
                    Choice(selects!("matrix_b_scale": "MATRIX_SCALE_ROW1")),
                ),
            ],
        ),
        ("exec", &[define_indirect_field("setHi")]),
        ("vcc", &[define_indirect_field("setHi")]),
        ("memtoken", &[define_indirect_field("tokens")]),
        (
            "delayalu",
            &[
                define_indirect_field("instid0Type"),
                define_indirect_field("instid0Distance"),
                define_indirect_field("hasInstId1"),
                define_indirect_field("instSkip"),
                define_indirect_field("instid1Type"),
                define_indirect_field("instid1Distance"),
            ],
        ),
    ]
};

/// The keys that contain wait counts, with each field's counter. -1 waits for nothing.
pub(super) const WAIT_KEYS: &[(&str, &[(&str, Counter)])] = {
    use Counter::*;
    &[
        ("swaitcnt", &[("vlcnt", Load), ("vscnt", Store), ("dlcnt", Ds), ("dscnt", Ds), ("kmcnt", Km)]),
        ("swaittensorcnt", &[("tlcnt", Tensor)]),
        ("swaitasynccnt", &[("asynccnt", Async)]),
        ("swaitstorecnt", &[("storecnt", Store)]),
        (
            "waitalu",
            &[
                ("va_vdst", VaVdst),
                ("va_sdst", VaSdst),
                ("va_ssrc", VaSsrc),
                ("hold_cnt", HoldCnt),
                ("vm_vsrc", VmVsrc),
                ("va_vcc", VaVcc),
                ("sa_sdst", SaSdst),
            ],
        ),
    ]
};

/// The types of `mod.delayalu`, each with the `s_delay_alu` code before its first distance, and its distances.
pub(super) const DELAY_TYPES: [(&str, u16, std::ops::RangeInclusive<u16>); 4] =
    [("NO_DEP", 0, 0..=0), ("VALU", 0, 1..=4), ("TRANS", 4, 1..=3), ("SALU", 8, 1..=3)];

pub(super) fn get_fields(key: &[u8]) -> Option<&'static [Field]> {
    KEYS.iter().find(|known| known.0.as_bytes() == key).map(|known| known.1)
}
