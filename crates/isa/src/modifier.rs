//! The modifiers that follow an instruction's operands, as fields of its encoding.
//!
//! This is the uniform view that formats read and write. `controls.rs` and `cache.rs` give typed ones.

use crate::form::Bit;
use crate::{Half, Instruction, Opcode, Operand, OperandSpec, RegFile, Takes};

macro_rules! modifiers {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Modifier { $($variant,)* }

        impl Modifier {
            pub const ALL: &[Modifier] = &[$(Modifier::$variant,)*];

            /// As the assembly spells it. `omod`, `dpp` and `swizzle` have spellings that depend on their values.
            pub const fn name(self) -> &'static str {
                match self { $(Modifier::$variant => $name,)* }
            }

            /// The first one, where two share a name.
            #[inline]
            #[allow(unreachable_patterns)]
            pub fn named(name: &[u8]) -> Option<Modifier> {
                #[allow(non_upper_case_globals)]
                mod bytes { $(pub(super) const $variant: &[u8] = $name.as_bytes();)* }
                match name { $(bytes::$variant => Some(Modifier::$variant),)* _ => None }
            }
        }
    };
}

modifiers! {
    Offset "offset", Offset0 "offset0", Offset1 "offset1", Swizzle "offset", Offen "offen", Idxen "idxen",
    Format "format", Lds "lds", Gds "gds", Tfe "tfe", ScaleOffset "scale_offset",
    Th "th", Scope "scope", Nv "nv", Glc "glc", Sc0 "sc0", Sc1 "sc1", Nt "nt",
    Dmask "dmask", Dim "dim", Unorm "unorm", R128 "r128", A16 "a16", Lwe "lwe", D16 "d16",
    Done "done", RowEn "row_en", WaitExp "wait_exp", WaitVaVdst "wait_va_vdst", WaitVmVsrc "wait_vm_vsrc",
    Clamp "clamp", Omod "omod", OpSel "op_sel", OpSelHi "op_sel_hi", NegLo "neg_lo", NegHi "neg_hi", Neg "neg",
    Bitop3 "bitop3", ByteSel "byte_sel", ScaleSel "scale_sel",
    Cbsz "cbsz", Abid "abid", Blgp "blgp", IndexKey "index_key",
    MatrixAFmt "matrix_a_fmt", MatrixBFmt "matrix_b_fmt", MatrixAScale "matrix_a_scale", MatrixBScale "matrix_b_scale",
    MatrixAScaleFmt "matrix_a_scale_fmt", MatrixBScaleFmt "matrix_b_scale_fmt",
    MatrixAReuse "matrix_a_reuse", MatrixBReuse "matrix_b_reuse",
    DstSel "dst_sel", DstUnused "dst_unused", Src0Sel "src0_sel", Src1Sel "src1_sel",
    Dpp "dpp", RowMask "row_mask", BankMask "bank_mask", BoundCtrl "bound_ctrl", Fi "fi", Dpp8 "dpp8", Dpp8Fi "fi",
}

const _: () = assert!(Modifier::ALL.len() <= 64, "a set of modifiers is one word");

impl Modifier {
    /// Its bit in a set of modifiers.
    #[inline]
    pub const fn bit(self) -> u64 {
        1 << self as u8
    }
}

/// Where an opcode keeps a modifier.
#[derive(Clone, Copy, Debug)]
pub struct ModifierField {
    pub modifier: Modifier,
    /// Whether the opcode's text always has it. Without bits, it is a flag that this opcode implies.
    pub is_required: bool,
    pub is_signed: bool,
    /// Of the value, in bits.
    pub width: u8,
    /// Positions and widths, from the value's lowest bit up. Bits at no position are always zero.
    runs: [(Bit, u8); 4],
    pub(crate) mask: u128,
}

impl ModifierField {
    pub(crate) const fn new(
        modifier: Modifier,
        runs: &[(u8, u8)],
        is_required: bool,
        is_signed: bool,
    ) -> ModifierField {
        let mut field =
            ModifierField { modifier, is_required, is_signed, width: 0, runs: [(Bit(0), 0); 4], mask: 0 };
        let mut index = 0;
        while index < runs.len() {
            field.runs[index] = (Bit(runs[index].0), runs[index].1);
            field.width += runs[index].1;
            field.mask |= Bit(runs[index].0).mask() * ((1 << runs[index].1) - 1);
            index += 1;
        }
        field
    }

    #[inline]
    fn runs(&self) -> impl Iterator<Item = (Bit, u8)> {
        self.runs.into_iter().take_while(|run| run.1 != 0)
    }

    #[inline]
    pub(crate) fn gather(&self, word: u128) -> u32 {
        if self.width == 0 {
            return 1;
        }
        let (mut value, mut filled) = (0, 0);
        for (start, width) in self.runs() {
            if start.exists() {
                value |= ((word >> start.0) as u32 & ((1 << width) - 1)) << filled;
            }
            filled += width;
        }
        value
    }

    #[inline]
    pub(crate) fn spread(&self, mut value: u32) -> u128 {
        let mut word = 0;
        for (start, width) in self.runs() {
            if start.exists() {
                word |= u128::from(value & ((1 << width) - 1)) << start.0;
            }
            value >>= width;
        }
        word
    }

    /// The value of a signed field whose bits are `value`.
    #[inline]
    pub fn extend(&self, value: u32) -> i32 {
        let spare = if self.is_signed { 32 - self.width } else { 0 };
        (value << spare) as i32 >> spare
    }
}

bitflags::bitflags! {
    /// What is done to a source before its use: `-v0`, `|v0|` and `sext(v0)`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct SourceModifiers: u8 {
        const NEG = 1;
        const ABS = 2;
        const SEXT = 4;
    }
}

impl OperandSpec {
    #[inline]
    fn source_bits(&self) -> [(SourceModifiers, Bit); 3] {
        [
            (SourceModifiers::NEG, self.neg),
            (SourceModifiers::ABS, self.abs),
            (SourceModifiers::SEXT, self.sext),
        ]
    }

    #[inline]
    pub fn source_modifiers(&self) -> SourceModifiers {
        self.source_bits().into_iter().filter(|(_, bit)| bit.exists()).map(|(modifier, _)| modifier).collect()
    }
}

impl Opcode {
    /// In the order in which they are printed.
    #[inline]
    pub fn modifiers(self) -> &'static [ModifierField] {
        self.form().modifiers()
    }

    #[inline]
    pub fn modifier_field(self, modifier: Modifier) -> Option<&'static ModifierField> {
        if self.modifier_set() & modifier.bit() == 0 {
            return None;
        }
        self.modifiers().iter().find(|field| field.modifier == modifier)
    }

    /// The [`Modifier::bit`] of each of [`Opcode::modifiers`].
    #[inline]
    pub fn modifier_set(self) -> u64 {
        self.form().present
    }

    /// The same of those that are [`ModifierField::is_required`].
    #[inline]
    pub fn required_modifier_set(self) -> u64 {
        self.form().required
    }
}

impl Instruction {
    #[inline]
    pub(crate) fn changed_bits(&self) -> u128 {
        from_dwords(&self.modifier_bits)
    }

    #[inline]
    pub(crate) fn set_changed_bits(&mut self, word: u128) {
        self.modifier_bits = dwords(word);
    }

    #[inline]
    pub fn has_default_modifiers(&self) -> bool {
        self.modifier_bits == [0; 4]
    }

    /// The modifier's bits, if the opcode has it.
    #[inline]
    pub fn modifier(&self, modifier: Modifier) -> Option<u32> {
        Some(self.field_value(self.opcode.modifier_field(modifier)?))
    }

    /// Whether the opcode has this modifier and it is not zero.
    #[inline]
    pub fn has(&self, modifier: Modifier) -> bool {
        self.modifier(modifier).is_some_and(|value| value != 0)
    }

    /// For `op_sel`, this includes the halves that operands name themselves.
    #[inline]
    pub fn field_value(&self, field: &ModifierField) -> u32 {
        let halves = if field.modifier == Modifier::OpSel { self.named_high_halves() } else { 0 };
        field.gather(self.opcode.word() ^ self.changed_bits() | halves)
    }

    #[inline]
    pub fn is_default(&self, field: &ModifierField) -> bool {
        let halves = if field.modifier == Modifier::OpSel { self.named_high_halves() } else { 0 };
        (self.changed_bits() | halves) & field.mask == 0
    }

    /// Returns false and changes nothing if the opcode lacks the modifier or cannot hold the value.
    #[must_use]
    pub fn set_modifier(&mut self, modifier: Modifier, value: u32) -> bool {
        self.opcode.modifier_field(modifier).is_some_and(|field| self.set_field(field, value))
    }

    /// As [`Instruction::set_modifier`], for one of [`Opcode::modifiers`].
    #[inline]
    #[must_use]
    pub fn set_field(&mut self, field: &ModifierField, value: u32) -> bool {
        let (bits, mask) = (field.spread(value), field.mask);
        let mut changed = (bits ^ self.opcode.word()) & mask;
        if field.gather(bits) != value || changed & self.opcode.form().fixed != 0 {
            return false;
        }
        if field.modifier == Modifier::OpSel {
            changed &= !self.half_bits(|file| matches!(file, RegFile::VectorLow | RegFile::VectorHigh));
        }
        self.set_changed_bits(self.changed_bits() & !mask | changed);
        true
    }

    #[inline]
    pub fn source_modifiers(&self, operand: usize) -> SourceModifiers {
        if self.has_default_modifiers() {
            return SourceModifiers::empty();
        }
        let bits = self.opcode.operands()[operand].source_bits().into_iter();
        bits.filter(|&(_, bit)| self.has_changed(bit)).map(|(modifier, _)| modifier).collect()
    }

    /// Returns false and changes nothing if the operand does not take them all.
    #[must_use]
    pub fn set_source_modifiers(&mut self, operand: usize, modifiers: SourceModifiers) -> bool {
        let spec = &self.opcode.operands()[operand];
        let fits = spec.source_modifiers().contains(modifiers);
        for (modifier, bit) in spec.source_bits().into_iter().filter(|_| fits) {
            let set = if modifiers.contains(modifier) { bit.mask() } else { 0 };
            self.set_changed_bits(self.changed_bits() & !bit.mask() | set);
        }
        fits
    }

    #[inline]
    fn has_changed(&self, bit: Bit) -> bool {
        self.modifier_bits.get(usize::from(bit.0 / 32)).is_some_and(|dword| dword >> (bit.0 % 32) & 1 == 1)
    }

    /// The half of a whole-register spelling comes from `op_sel`.
    #[inline]
    pub(crate) fn half_of(&self, spec: &OperandSpec, file: RegFile) -> Half {
        match file {
            RegFile::VectorLow => Half::Low,
            RegFile::VectorHigh => Half::High,
            RegFile::Vector if spec.takes.contains(Takes::HALF) => {
                if self.has_changed(spec.high) {
                    Half::High
                } else {
                    Half::Low
                }
            }
            _ => Half::Both,
        }
    }

    /// Whether `op_sel` can be left out, because the registers' names say more than it could.
    pub fn halves_replace_op_sel(&self, field: &ModifierField) -> bool {
        let mask = field.mask;
        self.named_high_halves() & !mask != 0 && self.changed_bits() & mask == 0
    }

    fn named_high_halves(&self) -> u128 {
        self.half_bits(|file| file == RegFile::VectorHigh)
    }

    /// The bits that select the halves of the registers in the chosen files.
    #[inline]
    fn half_bits(&self, is_chosen: impl Fn(RegFile) -> bool) -> u128 {
        if !self.opcode.form().takes.contains(Takes::HALF) {
            return 0;
        }
        let places = self.opcode.operands().iter().zip(&self.operands);
        let chosen = places
            .filter(|(_, operand)| matches!(operand, Operand::Reg(register) if is_chosen(register.file())));
        chosen.fold(0, |mask, (spec, _)| mask | spec.high.mask())
    }

    /// Equal for two instructions of one [`Opcode::operation`] exactly when their modifiers mean the same. It
    /// leaves out unused bits, and the halves that [`Access::half`](crate::Access) reports. All zero by default.
    #[inline]
    pub fn operation_modifiers(&self) -> [u32; 4] {
        if self.has_default_modifiers() {
            return [0; 4];
        }
        dwords(
            self.changed_bits()
                & self.opcode.form().modifier_mask
                & !self.half_bits(|file| file == RegFile::Vector),
        )
    }

    /// Whether a decoded instruction has bits set that LLVM has no text for.
    #[inline]
    pub fn has_unused_bits(&self) -> bool {
        !self.has_default_modifiers() && self.unused_bits() != [0; 4]
    }

    /// For each dword of the encoding, the bits that differ from their defaults and that no modifier owns.
    pub fn unused_bits(&self) -> [u32; 4] {
        dwords(self.changed_bits() & !self.opcode.form().modifier_mask)
    }
}

#[inline]
fn dwords(word: u128) -> [u32; 4] {
    [word as u32, (word >> 32) as u32, (word >> 64) as u32, (word >> 96) as u32]
}

#[inline]
pub(crate) fn from_dwords(dwords: &[u32]) -> u128 {
    dwords.iter().rev().fold(0, |word, &dword| word << 32 | u128::from(dword))
}
