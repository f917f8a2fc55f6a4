//! What each target is, as data: opcodes, operands, effects, encodings, counters and hazard rules.
//!
//! No other crate names a mnemonic or tests for an architecture; they ask this one for a property.

mod access;
mod cache;
mod constant;
mod controls;
mod counter;
mod counter_set;
mod descriptor;
mod dual;
mod encoding;
mod form;
mod hwreg;
mod identity;
mod instruction;
mod legality;
mod machine;
mod memory;
mod mnemonic;
mod modifier;
pub mod names;
mod occupancy;
mod opcode;
mod operand;
mod padding;
mod register;
pub mod rules;
mod scalar_logic;
mod table;
mod target;
mod wait;
mod width;

pub use access::{Access, AccessMode, Role};
pub use cache::{Retention, Scope, TemporalHint};
pub use constant::InlineConstant;
pub use controls::{DppControl, MatrixFormat, OutputScale, SdwaSelect, SdwaUnused};
pub use counter::{Counter, CounterRule, Events, Wait};
pub use counter_set::Counters;
pub use descriptor::{Descriptor, DescriptorError, Setting};
pub use form::{Mismatch, OperandKind, OperandSpec, Takes, ValueType, Variant};
pub use hwreg::{HwField, HwReg};
pub use instruction::{Instruction, MAX_OPERANDS};
pub use legality::Violation;
pub use machine::Machine;
pub use memory::{ClauseKind, MemoryAccess, MemoryKind, Spaces};
pub use mnemonic::Candidates;
pub use modifier::{Modifier, ModifierField, SourceModifiers};
pub use occupancy::RegisterFile;
pub use opcode::{Control, Filler, Opcode, Timing, Traits};
pub use operand::{Operand, SpecialSource};
pub use padding::{BankSlot, Banks, Delay, DelayAlu};
pub use register::{Half, Reg, RegFile, Unit, Units};
pub use scalar_logic::{Bitwise, BranchTest, Tested};
pub use target::{Arch, Feature, Target, WaveSize};
pub use wait::WaitField;
