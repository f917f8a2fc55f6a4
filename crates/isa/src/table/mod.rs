//! The static tables that the build script compiles from `data/`, and the only code that knows their layout.

mod hash;

use std::ops::Range;

use crate::access::State;
use crate::form::{Bit, Coding, Family};
use crate::timing::Tuned;
use crate::wait::WaitKind;
use crate::{
    AccessMode, Arch, BankSlot, ClauseKind, Control, Counter, Events, MemoryAccess, MemoryKind, Modifier,
    ModifierField, Opcode, OperandKind, OperandSpec, Role, Spaces, SyncKind, Takes, Timing, Traits,
    ValueType, Variant, WaveSize,
};

include!(concat!(env!("OUT_DIR"), "/shared.rs"));

macro_rules! records {
    ($file:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $file)).as_chunks().0
    };
}

static ROWS: &[[u8; 32]] = records!("rows.bin");
static BY_NAME: &[[u8; 8]] = records!("by_name.bin");
static GROUPS: &[[u8; 12]] = records!("groups.bin");
static BY_ENCODING: &[[u8; 8]] = records!("by_encoding.bin");
static DUALS: &[[u8; 4]] = records!("duals.bin");
static NAMES: &str = include_str!(concat!(env!("OUT_DIR"), "/names.txt"));

/// The syntax and layout that many opcodes share.
pub(crate) struct Form {
    pub(crate) family: Family,
    pub(crate) variant: Variant,
    /// Without a literal.
    pub(crate) bytes: u8,
    /// Where the second half's operands start in a dual instruction; otherwise 0.
    pub(crate) second_half: u8,
    /// The bits that tell an opcode from every other.
    pub(crate) fixed: u128,
    /// The bits of its modifiers, those of sources included.
    pub(crate) modifier_mask: u128,
    /// A bit for each [`Modifier`] that it has, and for each that its text needs.
    pub(crate) present: u64,
    pub(crate) required: u64,
    /// All that any of its operands takes; a literal operand counts as taking a literal.
    pub(crate) takes: Takes,
    operands: (u16, u8),
    modifiers: (u16, u8),
}

/// What an opcode does, apart from its explicit operands.
pub(crate) struct Behaviour {
    pub(crate) traits: Traits,
    pub(crate) events: Events,
    pub(crate) control: Control,
    pub(crate) sync_kind: Option<SyncKind>,
    pub(crate) waits: Option<WaitKind>,
    pub(crate) memory: Option<MemoryAccess>,
    pub(crate) clause: Option<ClauseKind>,
    pub(crate) reads: State,
    pub(crate) writes: State,
    pub(crate) merges: State,
    pub(crate) timing: Timing,
    pub(crate) tuned: Tuned,
}

impl Form {
    const fn new(
        family: Family,
        variant: Variant,
        bytes: u8,
        fixed: u128,
        operands: (u16, u8),
        modifiers: (u16, u8),
        second_half: u8,
    ) -> Form {
        let (modifier_mask, present, required, takes) = (0, 0, 0, Takes::empty());
        let mut form = Form {
            family,
            variant,
            bytes,
            second_half,
            fixed,
            modifier_mask,
            present,
            required,
            takes,
            operands,
            modifiers,
        };
        let mut index = 0;
        while index < operands.1 as usize {
            let spec = &OPERANDS[operands.0 as usize + index];
            form.takes = form.takes.union(if matches!(spec.kind, OperandKind::Literal) {
                Takes::LITERAL
            } else {
                spec.takes
            });
            form.modifier_mask |= spec.neg.mask() | spec.abs.mask() | spec.sext.mask();
            index += 1;
        }
        index = 0;
        while index < modifiers.1 as usize {
            let field = &MODIFIERS[modifiers.0 as usize + index];
            form.modifier_mask |= field.mask;
            form.present |= field.modifier.bit();
            form.required |= field.modifier.bit() * field.is_required as u64;
            index += 1;
        }
        form
    }

    #[inline]
    pub(crate) fn operands(&self) -> &'static [OperandSpec] {
        &OPERANDS[run(self.operands)]
    }

    #[inline]
    pub(crate) fn operand_count(&self) -> usize {
        self.operands.1.into()
    }

    #[inline]
    pub(crate) fn modifiers(&self) -> &'static [ModifierField] {
        &MODIFIERS[run(self.modifiers)]
    }
}

impl Opcode {
    #[inline]
    fn row(self) -> &'static [u8; 32] {
        &ROWS[self.index()]
    }

    #[inline]
    fn number(self, index: usize) -> u16 {
        u16::from_le_bytes(field(self.row(), 2 * index))
    }

    #[inline]
    pub(crate) fn form(self) -> &'static Form {
        &FORMS[usize::from(self.number(0))]
    }

    #[inline]
    pub(crate) fn behaviour(self) -> &'static Behaviour {
        &BEHAVIOURS[usize::from(self.number(1))]
    }

    /// A number that the e32, e64 and dual-half forms of one operation share, and no other opcode has. They
    /// list their operands alike, and agree in [`Instruction::operation_modifiers`](crate::Instruction).
    #[inline]
    pub fn operation(self) -> u16 {
        self.number(2)
    }

    pub(crate) fn halves(self) -> [Opcode; 2] {
        [Opcode(self.number(3)), Opcode(self.number(4))]
    }

    /// Whether some dual instruction has this operation as a half.
    #[inline]
    pub fn may_pair(self) -> bool {
        self.half_number() != 0
    }

    #[inline]
    fn half_number(self) -> usize {
        if self.form().second_half == 0 { self.number(3).into() } else { 0 }
    }

    /// The name without its encoding suffix.
    #[inline]
    pub fn stem(self) -> &'static str {
        &self.name()[..usize::from(self.row()[10])]
    }

    #[inline]
    pub fn arch(self) -> Arch {
        Arch::ALL[usize::from(self.row()[11] & 31)]
    }

    /// Lane masks and matrix operands have an opcode for each wave size.
    #[inline]
    pub fn exists_in(self, wave: WaveSize) -> bool {
        self.row()[11] & if wave == WaveSize::Wave32 { 64 } else { 32 } == 0
    }

    /// As LLVM prints it, with its encoding suffix. A dual instruction has both names around `::`.
    #[inline]
    pub fn name(self) -> &'static str {
        &NAMES[name_place(u32::from_le_bytes(field(self.row(), 12)))]
    }

    /// The encoding with no operands and with default modifiers.
    #[inline]
    pub(crate) fn word(self) -> u128 {
        u128::from_le_bytes(field(self.row(), 16))
    }

    /// One more than the highest [`Opcode::index`].
    pub fn count() -> usize {
        ROWS.len()
    }

    pub fn all(arch: Arch) -> impl Iterator<Item = Opcode> {
        (0..ROWS.len() as u16).map(Opcode).filter(move |opcode| opcode.arch() == arch)
    }
}

/// The opcodes of a mnemonic or alias that has no suffix, in the order in which the assembler prefers them.
#[inline]
pub(crate) fn by_name(arch: Arch, name: &[u8]) -> Option<Range<u16>> {
    let mut slot = hash::slot(name);
    loop {
        let entry = u64::from_le_bytes(BY_NAME[arch as usize * hash::SLOTS + slot]);
        if entry == 0 {
            return None;
        }
        if &NAMES.as_bytes()[name_place(entry as u32)] == name {
            return Some((entry >> 32) as u16..(entry >> 48) as u16);
        }
        slot = (slot + 1) % hash::SLOTS;
    }
}

/// The dual opcodes whose halves are these two operations, the shorter first.
#[inline]
pub(crate) fn duals(x: Opcode, y: Opcode) -> impl Iterator<Item = Opcode> {
    let entry = &DUALS[x.half_number() * DUALS.len().isqrt() + y.half_number()];
    (u16::from_le_bytes(field(entry, 0))..u16::from_le_bytes(field(entry, 2))).map(Opcode)
}

/// Every name that [`by_name`] knows.
pub(crate) fn names(arch: Arch) -> impl Iterator<Item = &'static str> {
    let slots = BY_NAME[arch as usize * hash::SLOTS..][..hash::SLOTS].iter();
    slots.map(|slot| &NAMES[name_place(u32::from_le_bytes(field(slot, 0)))]).filter(|name| !name.is_empty())
}

/// The opcodes that an encoding with this first dword may have, the most specific first.
#[inline]
pub(crate) fn by_encoding(arch: Arch, dword: u32) -> impl Iterator<Item = Opcode> {
    let group = &GROUPS[arch as usize * 512 + (dword >> 23) as usize];
    let [mask, start, end] = [0, 4, 8].map(|offset| u32::from_le_bytes(field(group, offset)));
    let entries = &BY_ENCODING[start as usize..end as usize];
    let key = |entry: &[u8; 8]| u32::from_le_bytes(field(entry, 0));
    let matching = entries[entries.partition_point(|entry| key(entry) < dword & mask)..].iter();
    matching
        .take_while(move |entry| key(entry) == dword & mask)
        .map(|entry| Opcode(u16::from_le_bytes(field(entry, 4))))
}

#[inline(always)]
fn field<const LENGTH: usize>(record: &[u8], offset: usize) -> [u8; LENGTH] {
    *record[offset..].first_chunk().expect("a field lies inside its record")
}

#[inline]
fn run((start, length): (u16, u8)) -> Range<usize> {
    usize::from(start)..usize::from(start) + usize::from(length)
}

#[inline]
fn name_place(packed: u32) -> Range<usize> {
    (packed >> 8) as usize..(packed >> 8) as usize + (packed & 255) as usize
}
