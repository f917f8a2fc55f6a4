//! `amdgpu.raw_buffer_load`, `_store` and `_atomic_*`.

use std::ops::Range;

use wavesmith_isa::{BufferAtomic, BufferOperation};

use super::function::{Lowering, Use, Value};
use super::scanner::{Error, Parsed};
use super::types::{Element, MemRef, Type};
use wavesmith_lower::{Buffer, BufferAccess, Class, Dword, Dwords, Float, Integer};

/// The operation `amdgpu.<name>`.
pub(super) fn find_operation(name: &str) -> Option<BufferOperation> {
    Some(match name.strip_prefix("raw_buffer_")? {
        "load" => BufferOperation::Load,
        "store" => BufferOperation::Store,
        "atomic_fadd" => BufferOperation::Atomic(BufferAtomic::FloatAdd),
        "atomic_fmax" => BufferOperation::Atomic(BufferAtomic::FloatMax),
        "atomic_smax" => BufferOperation::Atomic(BufferAtomic::SignedMax),
        "atomic_umin" => BufferOperation::Atomic(BufferAtomic::UnsignedMin),
        "atomic_cmpswap" => BufferOperation::Atomic(BufferAtomic::CompareSwap),
        _ => return None,
    })
}

impl Lowering<'_, '_> {
    /// `range` is that of the operation's name. An atomic returns the old value if its result `is_named`.
    pub(super) fn lower_buffer_access(
        &mut self,
        operation: BufferOperation,
        is_named: bool,
        range: Range<usize>,
    ) -> Parsed<Vec<Value>> {
        let error = |message: String| Error { range: range.clone(), message };
        let mut access = self.parse_access_attributes()?;
        let data: Vec<Use> = match operation {
            BufferOperation::Load => Vec::new(),
            BufferOperation::Atomic(BufferAtomic::CompareSwap) => self.parse_exact_operands::<2>()?.into(),
            _ => self.parse_exact_operands::<1>()?.into(),
        };
        if !data.is_empty() {
            self.scanner.expect("->")?;
        }
        let memref = self.parse_address(&mut access)?;
        let value_type = self.parse_access_types(operation, &memref, access.indices.len())?;
        let data: Vec<Dwords> =
            data.iter().map(|value| value.expect_type(&value_type)).collect::<Parsed<_>>()?;
        let (data, bits) = (data.concat(), value_type.bits());
        let (Type::MemRef(layout), Type::Scalar(element) | Type::Vector(_, element)) =
            (&memref.value.value_type, &value_type)
        else {
            return Err(error(format!(
                "cannot transfer `{value_type}` through `{}`",
                memref.value.value_type
            )));
        };
        if *element != layout.element {
            return Err(error(format!(
                "element type mismatch: expected `{}`, found `{element}`",
                layout.element
            )));
        }
        let buffer = create_buffer(layout, &memref.value.dwords);
        let result = match operation {
            BufferOperation::Load => {
                let loaded = self.emitter.create_registers(Class::Vector, bits.div_ceil(32) as usize);
                self.emitter.emit_load(&buffer, &access, bits, &loaded).map(|()| loaded)
            }
            BufferOperation::Store => {
                self.emitter.emit_store(&buffer, &access, bits, &data).map(|()| Dwords::new())
            }
            BufferOperation::Atomic(atomic) => match find_typed_atomic(atomic, &value_type) {
                Some(atomic) => self.emitter.emit_atomic(&buffer, &access, (atomic, bits), &data, is_named),
                None => Err(format!("this atomic does not accept `{value_type}`")),
            },
        };
        let dwords = result.map_err(error)?;
        Ok(if dwords.is_empty() { Vec::new() } else { vec![Value { value_type, dwords }] })
    }

    fn parse_access_attributes(&mut self) -> Parsed<BufferAccess> {
        let mut access = BufferAccess {
            indices: Vec::new(),
            index_offset: 0,
            sgpr_offset: Dword::ZERO,
            bounds_check: true,
        };
        for (name, mut value) in self.scanner.parse_attributes()? {
            let start = value.position();
            match name {
                b"boundsCheck" if value.eat_keyword("false") => access.bounds_check = false,
                b"boundsCheck" if !value.eat_keyword("true") => {
                    return Err(value.create_expected_error("`true` or `false`"));
                }
                b"indexOffset" => match value.parse_integer()? {
                    // MLIR's own lowering drops a negative one.
                    offset @ -0x8000_0000..=0xffff_ffff => access.index_offset = (offset as i32).max(0),
                    _ => return Err(value.create_error_since(start, "`indexOffset` does not fit in 32 bits")),
                },
                _ => {}
            }
        }
        Ok(access)
    }

    /// Parses `%memref[INDICES] sgprOffset %offset`, and returns the memref.
    fn parse_address(&mut self, access: &mut BufferAccess) -> Parsed<Use> {
        let memref = self.parse_operand()?;
        self.scanner.expect("[")?;
        if self.scanner.peek() != b']' {
            access.indices = self
                .parse_operands()?
                .iter()
                .map(|index| Ok(index.expect_type(&Type::I32)?[0]))
                .collect::<Parsed<_>>()?;
        }
        self.scanner.expect("]")?;
        if self.scanner.eat_keyword("sgprOffset") {
            access.sgpr_offset = self.parse_operand()?.expect_type(&Type::I32)?[0];
        }
        Ok(memref)
    }

    /// Parses the types after the colon, and returns that of the transferred value.
    fn parse_access_types(
        &mut self,
        operation: BufferOperation,
        memref: &Use,
        indices: usize,
    ) -> Parsed<Type> {
        self.scanner.expect(":")?;
        let mut moved = None;
        if operation != BufferOperation::Load {
            moved = Some(self.parse_type()?);
            self.scanner.expect("->")?;
        }
        memref.expect_type(&self.parse_type()?)?;
        let start = self.scanner.position();
        let mut index_types = 0;
        // MLIR prints a comma after an atomic's memref even where no index follows.
        while self.scanner.eat(",") && indices > 0 {
            let unexpected = self.scanner.create_expected_error("`i32`");
            (self.parse_type()? == Type::I32).then_some(()).ok_or(unexpected)?;
            index_types += 1;
        }
        if index_types != indices || (indices == 0 && self.scanner.eat_keyword("i32")) {
            return Err(self
                .scanner
                .create_error_since(start, format!("expected one type for each of the {indices} indices")));
        }
        moved.map_or_else(|| self.scanner.expect("->").and_then(|()| self.parse_type()), Ok)
    }
}

/// Static sizes and strides come from the type, and dynamic ones from the memref descriptor.
fn create_buffer(layout: &MemRef, descriptor: &[Dword]) -> Buffer {
    let field = |index: usize, known: Option<i64>| match known {
        Some(value) => Integer::from_constant(value as u64, 64),
        None => Integer::from_dwords(&descriptor[2 * index..], 64),
    };
    let fields = |first: usize, known: &[Option<i64>]| {
        (first..).zip(known).map(|(index, &known)| field(index, known)).collect()
    };
    Buffer {
        base: field(1, None),
        element_bytes: layout.element.bits() / 8,
        offset: field(2, layout.offset),
        sizes: fields(3, &layout.sizes),
        strides: fields(3 + layout.sizes.len(), &layout.strides),
    }
}

fn find_typed_atomic(atomic: BufferAtomic, value_type: &Type) -> Option<BufferAtomic> {
    use BufferAtomic::*;
    match (atomic, value_type.get_elements()) {
        (FloatAdd, (2, Element::Float(Float::F16))) => Some(PackedHalfAdd),
        (FloatAdd, (2, Element::Float(Float::Bf16))) => Some(PackedBrainFloatAdd),
        (FloatAdd | FloatMax, (1, Element::Float(_)))
        | (SignedMax | UnsignedMin, (1, Element::Integer(_))) => Some(atomic),
        (CompareSwap, _) => Some(atomic),
        _ => None,
    }
}
