//! The calling conventions: arguments, launch IDs and returns.
//!
//! A kernel has the argument layout of MLIR's own lowering, and any other function LLVM's calling convention.

use wavesmith_isa::{Setting, Target};

use super::function::{Lowering, Value};
use super::scanner::{Error, Parsed, Scanner};
use super::signature::Signature;
use super::types::{Element, Type};
use wavesmith_lower::{ArgumentKind, Class, Dword, Dwords, Integer, IntegerOperation, KernelHeader};

/// Arguments beyond these VGPRs are on the stack; the next VGPR holds the thread ids.
const ARGUMENT_VGPRS: usize = 31;
const RESULT_VGPRS: usize = 32;
const MAX_WORKGROUP_SIZE: u32 = 1024;
const MAX_ARGUMENT_BYTES: u32 = 4096;
/// The block that the runtime puts after a kernel's own arguments: the grid's sizes, then the workgroup's.
const HIDDEN_BYTES: u32 = 256;
const HIDDEN_GROUP_SIZES: u32 = 12;
const AXES: [&str; 3] = ["x", "y", "z"];

pub(super) struct Entry {
    /// `None` for a callable function.
    pub(super) kernel: Option<KernelHeader>,
    block_size: Option<[u32; 3]>,
    hidden_offset: Option<u32>,
    /// The fixed VGPRs that have been named so far, from `v0`.
    vgprs: Vec<Dword>,
}

impl Entry {
    pub(super) fn new(signature: &Signature, target: Target) -> Parsed<Entry> {
        let mut kernel =
            KernelHeader { uniform_workgroups: true, ..KernelHeader::new(signature.name, target) };
        kernel.settings.set(Setting::WorkgroupIdY, 1);
        kernel.settings.set(Setting::WorkgroupIdZ, 1);
        kernel.settings.set(Setting::WorkitemId, 2);
        let mut block_size = None;
        for &(name, mut value) in &signature.attributes {
            let start = value.position();
            let threads: u128 = match name {
                b"known_block_size" | b"gpu.known_block_size" | b"rocdl.reqd_work_group_size" => block_size
                    .insert(parse_block_size(&mut value)?)
                    .iter()
                    .map(|&size| u128::from(size))
                    .product(),
                b"rocdl.max_flat_work_group_size" => value.parse_count()?.into(),
                b"rocdl.flat_work_group_size" => {
                    let bounds = String::from_utf8_lossy(value.eat_string().unwrap_or_default());
                    let maximum = bounds.split_once(',').and_then(|(_, maximum)| maximum.trim().parse().ok());
                    maximum.ok_or_else(|| value.create_error_since(start, "expected \"MIN,MAX\""))?
                }
                b"rocdl.uniform_work_group_size" if value.eat_keyword("false") => {
                    return Err(
                        value.create_error_since(start, "workgroups of unequal sizes are not supported")
                    );
                }
                _ => continue,
            };
            if !(1..=MAX_WORKGROUP_SIZE.into()).contains(&threads) {
                return Err(value.create_error_since(
                    start,
                    format!("expected a workgroup of 1 to {MAX_WORKGROUP_SIZE} threads, found {threads}"),
                ));
            }
            kernel.max_workgroup_size = threads as u32;
        }
        kernel.required_workgroup_size = block_size;
        Ok(Entry {
            kernel: signature.is_kernel.then_some(kernel),
            block_size,
            hidden_offset: None,
            vgprs: Vec::new(),
        })
    }

    /// The offset of the hidden arguments, which a kernel declares on first use.
    fn get_hidden_offset(&mut self) -> u32 {
        let Some(kernel) = &mut self.kernel else { return 0 };
        *self.hidden_offset.get_or_insert_with(|| {
            let mut alignment = 8;
            let offsets = [("block_count", 4), ("group_size", 2)].map(|(name, size)| {
                let kind = |axis| ArgumentKind::Hidden(format!("{name}_{axis}"));
                AXES.map(|axis| kernel.add_argument(size, std::mem::replace(&mut alignment, 2), kind(axis)))
            });
            kernel.settings.set(Setting::KernargSize, offsets[0][0] + HIDDEN_BYTES);
            offsets[0][0]
        })
    }
}

impl Lowering<'_, '_> {
    pub(super) fn receive_arguments(&mut self, signature: &Signature) -> Parsed<Vec<Value>> {
        let reject = |message: String| Err(Error { range: signature.range.clone(), message });
        let types = signature.arguments.iter().map(|(_, value_type)| value_type);
        if types.clone().map(|value_type| u64::from(value_type.bits().div_ceil(8))).sum::<u64>()
            > MAX_ARGUMENT_BYTES.into()
        {
            return reject(format!("the arguments exceed {MAX_ARGUMENT_BYTES} bytes"));
        }
        if !signature.is_kernel {
            let mut registers = 0..;
            return Ok(types
                .map(|value_type| self.receive_call_argument(value_type, &mut registers))
                .collect());
        }
        if !signature.results.is_empty()
            || types.clone().any(|value_type| matches!(value_type, Type::Vector(_, Element::BOOLEAN)))
        {
            return reject(
                "a kernel cannot have results, or an argument that is a vector of `i1`".to_owned(),
            );
        }
        self.emitter.emit_effect("kernel.enter", &[]);
        Ok(types.map(|value_type| self.load_kernel_argument(value_type)).collect())
    }

    pub(super) fn lower_return(&mut self, signature: &Signature, results: &[Value]) -> Parsed<()> {
        let parts: Vec<Dword> = results.iter().flat_map(|value| self.split_into_registers(value)).collect();
        if parts.len() > RESULT_VGPRS {
            let message = format!("the results exceed {RESULT_VGPRS} registers");
            return Err(Error { range: signature.range.clone(), message });
        }
        let registers: Vec<Dword> = (0..parts.len()).map(|index| self.get_fixed_vgpr(index)).collect();
        self.emitter.emit_parallel_copy(&registers, &parts);
        for (&register, _) in registers.iter().zip(&parts).filter(|(register, part)| register == part) {
            self.emitter.reserve_register(register);
        }
        self.emitter.emit_effect(if signature.is_kernel { "kernel.leave" } else { "function.leave" }, &[]);
        Ok(())
    }

    /// `gpu.thread_id`, `block_id`, `block_dim` or `grid_dim`.
    pub(super) fn lower_launch_value(&mut self, name: &str) -> Parsed<Value> {
        let axis = AXES.iter().position(|axis| self.scanner.eat_keyword(axis));
        let axis = axis.ok_or_else(|| self.scanner.create_expected_error("`x`, `y` or `z`"))? as u32;
        if self.scanner.eat_keyword("upper_bound") {
            self.scanner.parse_integer()?;
        }
        self.scanner.parse_attributes()?;
        let caller = if self.entry.kernel.is_some() { "kernel" } else { "function" };
        let dword = match (name, self.entry.block_size) {
            ("thread_id", _) => {
                self.emitter.emit_pure_dword(&format!("{caller}.thread"), &[Dword::Constant(10 * axis)])
            }
            ("block_id", _) => self.emit_block_id(&format!("{caller}.block"), axis),
            ("block_dim", Some(size)) => Dword::Constant(size[axis as usize]),
            ("block_dim", None) => self.load_hidden_argument(HIDDEN_GROUP_SIZES + 2 * axis, 16),
            _ => self.load_hidden_argument(4 * axis, 32),
        };
        Ok(Value { value_type: Type::INDEX, dwords: Dwords::from([dword, Dword::ZERO]) })
    }

    fn emit_block_id(&mut self, from_sgprs: &str, axis: u32) -> Dword {
        const IN_CLUSTER: &str = "launch.block_in_cluster";
        if self.emitter.has_pattern(from_sgprs) {
            return self.emitter.emit_pure_dword(from_sgprs, &[Dword::Constant(axis)]);
        }
        let id = self.emitter.emit_pure_dword(&format!("launch.{}", AXES[axis as usize]), &[]);
        if self.emitter.has_pattern(IN_CLUSTER) {
            self.emitter.emit_pure_dword(IN_CLUSTER, &[id, Dword::Constant(axis)])
        } else {
            id
        }
    }

    fn load_hidden_argument(&mut self, offset: u32, bits: u32) -> Dword {
        let pattern =
            if self.entry.kernel.is_some() { "kernel.argument" } else { "function.hidden_argument" };
        let offset = self.entry.get_hidden_offset() + offset;
        self.load_scalar_field(pattern, offset, bits)
    }

    /// Loads at most one dword of an argument block, which is read in whole dwords.
    fn load_scalar_field(&mut self, pattern: &str, offset: u32, bits: u32) -> Dword {
        let dword = self.emitter.emit_pure_dword(pattern, &[Dword::Constant(offset & !3)]);
        let shift = Dword::Constant(8 * (offset & 3));
        let dword =
            self.emitter.emit_dword_operation(IntegerOperation::ShiftRight { signed: false }, dword, shift);
        self.truncate_dword(dword, bits)
    }

    fn load_kernel_argument(&mut self, value_type: &Type) -> Value {
        let kernel = self.entry.kernel.as_mut().expect("a kernel");
        let first = if let Type::MemRef(memref) = value_type {
            let pointer =
                ArgumentKind::Buffer(if memref.is_global { "global" } else { "generic" }.to_owned());
            let kinds = [pointer.clone(), pointer].into_iter().chain(std::iter::repeat(ArgumentKind::Value));
            let offsets: Vec<u32> =
                kinds.take(value_type.get_elements().0).map(|kind| kernel.add_argument(8, 8, kind)).collect();
            offsets[0]
        } else {
            let size = value_type.bits().div_ceil(8).next_power_of_two();
            kernel.add_argument(size, size, ArgumentKind::Value)
        };
        let mut dwords = Dwords::new();
        while let bits @ 1.. = value_type.bits().saturating_sub(32 * dwords.len() as u32) {
            let offset = first + 4 * dwords.len() as u32;
            match bits {
                64.. => {
                    dwords.extend(self.emitter.emit_pure("kernel.argument.pair", &[Dword::Constant(offset)]))
                }
                _ => dwords.push(self.load_scalar_field("kernel.argument", offset, bits.min(32))),
            }
        }
        Value { value_type: value_type.clone(), dwords }
    }

    fn receive_call_argument(
        &mut self,
        value_type: &Type,
        registers: &mut impl Iterator<Item = usize>,
    ) -> Value {
        let (length, element) = value_type.get_elements();
        let mut receive = |bits: u32| {
            let index = registers.next().expect("endless");
            let dword = match index.checked_sub(ARGUMENT_VGPRS) {
                None => self.get_fixed_vgpr(index),
                Some(slot) => self
                    .emitter
                    .emit_pure_dword("function.stack_argument", &[Dword::Constant(4 * slot as u32)]),
            };
            self.truncate_dword(dword, bits.min(32))
        };
        if element.bits() <= 8 {
            let elements: Vec<Dwords> =
                (0..length).map(|_| Dwords::from([receive(element.bits())])).collect();
            return self.pack_elements(value_type.clone(), &elements);
        }
        let dwords =
            (0..value_type.bits()).step_by(32).map(|done| receive(value_type.bits() - done)).collect();
        Value { value_type: value_type.clone(), dwords }
    }

    /// A call passes 16-bit elements in pairs, but bytes one to a register.
    fn split_into_registers(&mut self, value: &Value) -> Dwords {
        match value.value_type.get_elements() {
            (length, element) if element.bits() == 8 => {
                (0..length).flat_map(|index| self.extract_element(value, index)).collect()
            }
            _ => value.dwords.clone(),
        }
    }

    fn get_fixed_vgpr(&mut self, index: usize) -> Dword {
        while self.entry.vgprs.len() <= index {
            let next =
                self.emitter.create_external(Class::Vector, "v", &self.entry.vgprs.len().to_string(), 1);
            self.entry.vgprs.push(next[0]);
        }
        self.entry.vgprs[index]
    }

    pub(super) fn truncate_dword(&mut self, dword: Dword, bits: u32) -> Dword {
        self.emitter.resize_integer(Integer::from_dwords(&[dword], 32), bits, false).low
    }
}

/// `array<i32: X, Y, Z>`.
fn parse_block_size(scanner: &mut Scanner) -> Parsed<[u32; 3]> {
    let start = scanner.position();
    ["array", "<", "i32", ":"].into_iter().try_for_each(|token| scanner.expect(token))?;
    let sizes =
        scanner.parse_list(">", |scanner| Ok(scanner.parse_count()?.try_into().unwrap_or(u32::MAX)))?;
    sizes.try_into().map_err(|_| scanner.create_error_since(start, "expected three sizes"))
}
