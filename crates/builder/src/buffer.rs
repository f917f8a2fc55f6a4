//! Accesses to typed buffers, lowered as in the MLIR front end.

use wavesmith_isa::Target;
use wavesmith_lower::{Buffer, BufferAccess, BufferAtomic, Class, Dword, Dwords, Emitter, Integer};

use crate::{Naming, Register, Result, Value};

/// An array in global memory. Each number in it is a constant or is in SGPRs.
pub struct TypedBuffer {
    pub base: Value,
    /// As MLIR names it, or unsigned: `f32`, `i8`, `u32`.
    pub element: String,
    pub offset: Value,
    pub shape: Vec<Value>,
    /// `None` for a contiguous array.
    pub strides: Option<Vec<Value>>,
}

pub struct TypedAccess {
    /// `load`, `store`, or an atomic such as `add`.
    pub operation: String,
    /// The number of elements that it transfers.
    pub count: u32,
    pub result: Value,
    pub data: Value,
    pub indices: Vec<Value>,
    pub index_offset: i32,
    pub sgpr_offset: Value,
    pub bounds_check: bool,
}

/// The size of an element type.
pub fn get_element_bits(element: &str) -> Result<u32> {
    match element {
        "i8" | "u8" | "fp8" | "bf8" => Ok(8),
        "i16" | "u16" | "f16" | "bf16" => Ok(16),
        "i32" | "u32" | "f32" => Ok(32),
        "i64" | "u64" | "f64" => Ok(64),
        _ => Err(format!(
            "unknown element type `{element}`: expected one of i8 to i64, u8 to u64, fp8, bf8, f16, bf16, f32 and f64"
        )),
    }
}

impl TypedBuffer {
    /// The instructions of one access. The names of their virtual temporaries start with `prefix`.
    pub fn lower_access(&self, access: &TypedAccess, target: Target, prefix: &str) -> Result<String> {
        let mut lowering = Lowering(Emitter::new(target, prefix));
        let (buffer, address) = (lowering.convert_buffer(self)?, lowering.convert_access(access)?);
        let bits = access.count.saturating_mul(8 * buffer.element_bytes);
        let (result, data) = (
            lowering.convert_optional_register(&access.result)?,
            lowering.convert_optional_register(&access.data)?,
        );
        let Lowering(mut emitter) = lowering;
        match &*access.operation {
            "load" => emitter.emit_load(&buffer, &address, bits, &result)?,
            "store" => emitter.emit_store(&buffer, &address, bits, &data)?,
            name => {
                let old = emitter.emit_atomic(
                    &buffer,
                    &address,
                    (self.find_atomic(name)?, bits),
                    &data,
                    !result.is_empty(),
                )?;
                if old.len() != result.len() || !result.iter().all(|&dword| emitter.is_divergent(dword)) {
                    return Err(format!("the atomic's result requires {} VGPRs", old.len()));
                }
                emitter.emit_parallel_copy(&result, &old);
            }
        }
        Ok(emitter.finish())
    }

    fn find_atomic(&self, name: &str) -> Result<BufferAtomic> {
        use BufferAtomic::*;
        Ok(match (name, &*self.element) {
            ("swap", _) => Swap,
            ("cmpswap", _) => CompareSwap,
            ("add", "f32" | "f64") => FloatAdd,
            ("add", "f16") => PackedHalfAdd,
            ("add", "bf16") => PackedBrainFloatAdd,
            ("min", "f32" | "f64") => FloatMin,
            ("max", "f32" | "f64") => FloatMax,
            ("add", "i32" | "u32" | "i64" | "u64") => Add,
            ("sub", "i32" | "u32" | "i64" | "u64") => Subtract,
            ("and", "i32" | "u32" | "i64" | "u64") => And,
            ("or", "i32" | "u32" | "i64" | "u64") => Or,
            ("xor", "i32" | "u32" | "i64" | "u64") => Xor,
            ("min", "i32" | "i64") => SignedMin,
            ("max", "i32" | "i64") => SignedMax,
            ("min", "u32" | "u64") => UnsignedMin,
            ("max", "u32" | "u64") => UnsignedMax,
            (_, element) => return Err(format!("atomic `{name}` is not supported on {element}")),
        })
    }
}

struct Lowering(Emitter);

impl Lowering {
    fn convert_buffer(&mut self, buffer: &TypedBuffer) -> Result<Buffer> {
        if matches!(&buffer.base, Value::Register(base) if base.count != 2) {
            return Err(format!("expected two SGPRs for the base address, found {}", buffer.base));
        }
        let sizes = self.convert_integers(&buffer.shape)?;
        let strides = match &buffer.strides {
            Some(strides) => self.convert_integers(strides)?,
            None => self.0.compute_contiguous_strides(&sizes),
        };
        let element_bytes = get_element_bits(&buffer.element)? / 8;
        Ok(Buffer {
            base: self.convert_integer(&buffer.base)?,
            element_bytes,
            offset: self.convert_integer(&buffer.offset)?,
            sizes,
            strides,
        })
    }

    fn convert_access(&mut self, access: &TypedAccess) -> Result<BufferAccess> {
        Ok(BufferAccess {
            indices: access.indices.iter().map(|index| self.convert_dword(index)).collect::<Result<_>>()?,
            index_offset: access.index_offset,
            sgpr_offset: self.convert_dword(&access.sgpr_offset)?,
            bounds_check: access.bounds_check,
        })
    }

    fn convert_integers(&mut self, values: &[Value]) -> Result<Vec<Integer>> {
        values.iter().map(|value| self.convert_integer(value)).collect()
    }

    fn convert_integer(&mut self, value: &Value) -> Result<Integer> {
        match value {
            &Value::Integer(constant @ 0..) => Ok(Integer::from_constant(constant as u64, 64)),
            Value::Register(register @ Register { file: "s", count: 1 | 2, .. }) => {
                Ok(Integer::from_dwords(&self.convert_register(register)?, 64))
            }
            _ => Err(format!(
                "expected a non-negative integer or one or two SGPRs for a buffer's field, found {value}"
            )),
        }
    }

    fn convert_dword(&mut self, value: &Value) -> Result<Dword> {
        match value {
            &Value::Integer(constant) if (i32::MIN.into()..=u32::MAX.into()).contains(&constant) => {
                Ok(Dword::Constant(constant as u32))
            }
            Value::Register(register) if register.count == 1 => Ok(self.convert_register(register)?[0]),
            _ => Err(format!(
                "expected a 32-bit integer or one register for an index or an offset, found {value}"
            )),
        }
    }

    fn convert_optional_register(&mut self, value: &Value) -> Result<Dwords> {
        match value {
            Value::None => Ok(Dwords::new()),
            Value::Register(register) => self.convert_register(register),
            _ => Err(format!("expected registers for the data, found {value}")),
        }
    }

    fn convert_register(&mut self, register: &Register) -> Result<Dwords> {
        const MAX_COUNT: u32 = 4;
        let Register { file, index, count, .. } = *register;
        let is_unmodified = !register.is_negated && !register.is_absolute && register.half.is_none();
        let (prefix, first) =
            match (&register.naming, is_unmodified && matches!(file, "v" | "s") && count <= MAX_COUNT) {
                (Naming::Number, true) => (file.to_owned(), index.to_string()),
                (Naming::Symbol(name), true) => (file.to_owned(), format!("{file}gpr{name}")),
                (Naming::Virtual(name), true) => (format!("%{file}_{name}"), index.to_string()),
                _ => {
                    return Err(format!(
                        "expected up to {MAX_COUNT} VGPRs or SGPRs without modifiers, found {register}"
                    ));
                }
            };
        Ok(self.0.create_external(
            if file == "v" { Class::Vector } else { Class::Scalar },
            &prefix,
            &first,
            count as usize,
        ))
    }
}
