//! Typed buffers of any rank: a load, store or atomic becomes a descriptor, an offset and one instruction.

use std::fmt::Write as _;

use wavesmith_isa::{BufferAtomic, BufferOperation};

use super::Dword::Constant;
use super::IntegerOperation::*;
use super::{Class, Dword, Dwords, Emitter, Integer};

/// An array in global memory. All its integers have 64 bits, and any of them may be a constant.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub base: Integer,
    pub element_bytes: u32,
    /// In elements, from `base` to the first one.
    pub offset: Integer,
    /// One for each dimension. With none, the buffer is a single element.
    pub sizes: Vec<Integer>,
    /// In elements, one for each dimension.
    pub strides: Vec<Integer>,
}

/// The address of an access in a buffer. Its offsets count elements.
#[derive(Clone, Debug)]
pub struct BufferAccess {
    pub indices: Vec<Dword>,
    /// Added to the linearized index, before the bounds check.
    pub index_offset: i32,
    /// Added after the bounds check.
    pub sgpr_offset: Dword,
    /// Out of bounds, a load returns zero and a store does nothing. Some targets check even without this.
    pub bounds_check: bool,
}

impl Emitter {
    /// Loads `bits` bits into `destination`, a VGPR tuple. Fewer than 32 are zero-extended.
    pub fn emit_load(
        &mut self,
        buffer: &Buffer,
        access: &BufferAccess,
        bits: u32,
        destination: &[Dword],
    ) -> Result<(), String> {
        let mnemonic = self.get_buffer_mnemonic(BufferOperation::Load, bits)?;
        if destination.len() as u32 != bits.div_ceil(32) || !self.is_tuple(destination, Class::Vector) {
            return Err(format!("a load of {bits} bits requires {} consecutive VGPRs", bits.div_ceil(32)));
        }
        self.emit_access(buffer, access, mnemonic, destination, "")
    }

    pub fn emit_store(
        &mut self,
        buffer: &Buffer,
        access: &BufferAccess,
        bits: u32,
        value: &[Dword],
    ) -> Result<(), String> {
        let mnemonic = self.get_buffer_mnemonic(BufferOperation::Store, bits)?;
        require_dwords(value, bits.div_ceil(32))?;
        let data = self.build_tuple(value, Class::Vector);
        self.emit_access(buffer, access, mnemonic, &data, "")
    }

    /// An atomic on one value of `bits` bits. If `returns` is set, the result is the old value.
    pub fn emit_atomic(
        &mut self,
        buffer: &Buffer,
        access: &BufferAccess,
        (atomic, bits): (BufferAtomic, u32),
        data: &[Dword],
        returns: bool,
    ) -> Result<Dwords, String> {
        let mnemonic = self.get_buffer_mnemonic(BufferOperation::Atomic(atomic), bits)?;
        require_dwords(data, bits / 32 * if atomic == BufferAtomic::CompareSwap { 2 } else { 1 })?;
        if !returns {
            let data = self.build_tuple(data, Class::Vector);
            return self.emit_access(buffer, access, mnemonic, &data, "").map(|()| Dwords::new());
        }
        let data = self.copy_to_new_registers(data, Class::Vector, self.get_loop_depth());
        let modifier = format!(" {}", self.target.arch.subtarget().buffer_layout.returning);
        self.emit_access(buffer, access, mnemonic, &data, &modifier)?;
        Ok(Dwords::from(&data[..bits as usize / 32]))
    }

    /// The strides of a contiguous row-major array.
    pub fn compute_contiguous_strides(&mut self, sizes: &[Integer]) -> Vec<Integer> {
        let mut strides = vec![Integer::from_constant(1, 64); sizes.len()];
        for inner in (1..sizes.len()).rev() {
            strides[inner - 1] = self.emit_integer_operation(Multiply, strides[inner], sizes[inner]);
        }
        strides
    }

    fn get_buffer_mnemonic(&self, operation: BufferOperation, bits: u32) -> Result<&'static str, String> {
        self.target.arch.buffer_mnemonic(operation, bits).ok_or_else(|| match operation {
            BufferOperation::Atomic(_) => {
                format!("{} has no such atomic on {bits} bits", self.target.arch.name())
            }
            _ => format!("expected a buffer access of 8, 16, 32, 64, 96 or 128 bits, found {bits}"),
        })
    }

    fn emit_access(
        &mut self,
        buffer: &Buffer,
        access: &BufferAccess,
        mnemonic: &str,
        data: &[Dword],
        modifier: &str,
    ) -> Result<(), String> {
        let (rank, count) = (buffer.sizes.len(), access.indices.len());
        if buffer.strides.len() != rank {
            return Err(format!(
                "expected {rank} strides for a buffer of rank {rank}, found {}",
                buffer.strides.len()
            ));
        }
        if count != rank {
            let noun = if rank == 1 { "index" } else { "indices" };
            return Err(format!("expected {rank} {noun} for a buffer of rank {rank}, found {count}"));
        }
        let descriptor = self.get_descriptor(buffer, access.bounds_check);
        let (lane_offset, constant_offset) = self.compute_offsets(buffer, access);
        let scalar_offset =
            [self.emit_dword_operation(Multiply, access.sgpr_offset, Constant(buffer.element_bytes))];
        let scalars: &[&[Dword]] =
            if scalar_offset == [Dword::ZERO] { &[&descriptor] } else { &[&descriptor, &scalar_offset] };
        self.with_uniform(scalars, |this, scalars| {
            let operands = [
                (Some(data), ""),
                (lane_offset.as_ref().map(std::slice::from_ref), "off"),
                (Some(&scalars[0][..]), ""),
                (
                    scalars.get(1).map(|offset| &offset[..]),
                    this.target.arch.subtarget().buffer_layout.no_scalar_offset,
                ),
            ];
            let reads = operands.iter().filter_map(|(dwords, _)| *dwords).flatten().copied().collect();
            this.push_statement(this.get_loop_depth(), reads, None, [mnemonic], |this, mnemonic, out| {
                out.push_str(mnemonic);
                for (index, (dwords, absent)) in operands.into_iter().enumerate() {
                    out.push_str(if index == 0 { " " } else { ", " });
                    match dwords {
                        Some(dwords) => this.write_operand(dwords, out)?,
                        None => out.push_str(absent),
                    }
                }
                out.push_str(if lane_offset.is_some() { " offen" } else { "" });
                if constant_offset > 0 {
                    write!(out, " offset:{constant_offset}")?;
                }
                out.write_str(modifier)
            });
        });
        Ok(())
    }

    fn get_descriptor(&mut self, buffer: &Buffer, bounds_check: bool) -> Dwords {
        let mut key = Dwords::with_capacity(6 + 4 * buffer.sizes.len());
        key.extend([Constant(buffer.element_bytes), Constant(bounds_check.into())]);
        for integer in [&buffer.base, &buffer.offset].into_iter().chain(&buffer.sizes).chain(&buffer.strides)
        {
            key.extend([integer.low, integer.high]);
        }
        self.get_or_emit(("descriptor", Class::Scalar, key), |this| {
            this.build_descriptor(buffer, bounds_check).into()
        })
    }

    fn build_descriptor(&mut self, buffer: &Buffer, bounds_check: bool) -> [Dword; 4] {
        let layout = self.target.arch.subtarget().buffer_layout;
        let wide = |value: u64| Integer::from_constant(value, 64);
        let low_bits = |count: u32| wide((1 << count) - 1);
        let skipped = self.emit_integer_operation(Multiply, buffer.offset, wide(buffer.element_bytes.into()));
        let base = self.emit_integer_operation(Add, buffer.base, skipped);
        let base = self.emit_integer_operation(And, base, low_bits(layout.base_bits));
        let size = if layout.always_checks && !bounds_check {
            wide(u64::MAX)
        } else {
            self.compute_byte_size(buffer)
        };
        let size = self.emit_integer_operation(And, size, low_bits(layout.size_bits));
        let size_beside_base = match layout.size_first_bit {
            64 => Dword::ZERO,
            first => self.emit_dword_operation(ShiftLeft, size.low, Constant(first - 32)),
        };
        let rest = self.emit_integer_operation(
            ShiftRight { signed: false },
            size,
            wide((64 - layout.size_first_bit).into()),
        );
        let flags = if bounds_check { layout.checked_flags } else { layout.unchecked_flags };
        [
            base.low,
            self.emit_dword_operation(Or, base.high, size_beside_base),
            rest.low,
            self.emit_dword_operation(Or, rest.high, Constant(flags)),
        ]
    }

    /// The largest size times stride of any dimension, as in MLIR's lowering.
    fn compute_byte_size(&mut self, buffer: &Buffer) -> Integer {
        let extents: Vec<Integer> = buffer
            .sizes
            .iter()
            .zip(&buffer.strides)
            .map(|(&size, &stride)| self.emit_integer_operation(Multiply, size, stride))
            .collect();
        let max_extent =
            extents.into_iter().reduce(|a, b| self.emit_integer_operation(Max { signed: false }, a, b));
        let bytes = Integer::from_constant(buffer.element_bytes.into(), 64);
        self.emit_integer_operation(Multiply, max_extent.unwrap_or(bytes.with_value(1)), bytes)
    }

    /// The byte offset, split into a VGPR and the instruction's immediate.
    fn compute_offsets(&mut self, buffer: &Buffer, access: &BufferAccess) -> (Option<Dword>, u32) {
        let layout = self.target.arch.subtarget().buffer_layout;
        let mut constant = access.index_offset as u32;
        let mut varying = Dword::ZERO;
        for (&index, stride) in access.indices.iter().zip(&buffer.strides) {
            match self.emit_dword_operation(Multiply, index, stride.low) {
                Constant(elements) => constant = constant.wrapping_add(elements),
                elements => varying = self.emit_dword_operation(Add, varying, elements),
            }
        }
        let mut constant = constant.wrapping_mul(buffer.element_bytes);
        let mut varying = self.emit_dword_operation(Multiply, varying, Constant(buffer.element_bytes));
        if constant > layout.max_offset || !(layout.offsets_wrap || varying == Dword::ZERO) {
            varying = self.emit_dword_operation(Add, varying, Constant(std::mem::take(&mut constant)));
        }
        ((varying != Dword::ZERO).then(|| self.build_tuple(&[varying], Class::Vector)[0]), constant)
    }
}

fn require_dwords(value: &[Dword], count: u32) -> Result<(), String> {
    if value.len() as u32 == count {
        Ok(())
    } else {
        Err(format!("expected {count} data registers, found {}", value.len()))
    }
}
