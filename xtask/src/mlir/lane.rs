//! Runs the address arithmetic of a wave that has one lane, from its listing, and notes each buffer access.
//! An instruction that it does not know is an error.

use anyhow::{Context, bail};
use rustc_hash::FxHashMap;
use wavesmith_ir::Kernel;
use wavesmith_isa::Setting;

const MAX_STEPS: usize = 10_000;
const ARGUMENT_VGPRS: usize = 31;
const UNWRITTEN: u32 = 0xbad0_bad0;

#[derive(Default)]
pub(super) struct Lane {
    registers: FxHashMap<(u8, u32), u32>,
    scc: bool,
    /// A kernel's arguments, or those on a callable function's stack.
    memory: Vec<u8>,
    accesses: Vec<String>,
}

/// Registers, or a constant with no file.
#[derive(Clone, Copy)]
struct Operand {
    file: u8,
    first: u32,
    count: u32,
    constant: u64,
}

impl Lane {
    pub(super) fn launched(kernel: &Kernel, places: &[(u64, u64)], arguments: &[(u64, usize)]) -> Lane {
        let mut lane = Lane { memory: vec![0; 1024], ..Lane::default() };
        for (&(offset, size), (value, _)) in places.iter().zip(arguments) {
            lane.memory[offset as usize..][..size as usize]
                .copy_from_slice(&value.to_le_bytes()[..size as usize]);
        }
        let pointers_before = [Setting::DispatchPointer, Setting::QueuePointer]
            .map(|setting| kernel.descriptor.get(setting, kernel.target));
        lane.write(
            Operand { file: b's', first: 2 * pointers_before.iter().sum::<u32>(), count: 2, constant: 0 },
            0,
        );
        lane
    }

    pub(super) fn called(arguments: &[(u64, usize)]) -> Lane {
        let words = arguments.iter().flat_map(|&(value, bytes)| {
            [value as u32, (value >> 32) as u32].into_iter().take(bytes.div_ceil(4))
        });
        let memory = words.clone().skip(ARGUMENT_VGPRS).flat_map(u32::to_le_bytes).collect();
        let registers = (0..).zip(words.take(ARGUMENT_VGPRS)).map(|(index, word)| ((b'v', index), word));
        Lane { registers: registers.collect(), memory, ..Lane::default() }
    }

    pub(super) fn run(mut self, listing: &str, function: &str) -> anyhow::Result<Vec<String>> {
        let after = |label: &str| {
            listing
                .find(&format!("\n{label}:"))
                .map(|at| listing[at + 1..].lines())
                .context("a label is missing")
        };
        self.write(operand("exec")?, 1);
        let mut lines = after(function)?;
        for _ in 0..MAX_STEPS {
            let line = lines.next().context("the code ends")?.split(';').next().unwrap_or_default().trim();
            match line.split_once(' ').unwrap_or((line, "")) {
                ("s_endpgm" | "s_setpc_b64" | "s_set_pc_i64", _) => return Ok(self.accesses),
                ("s_cbranch_execnz", label) if self.read(operand("exec_lo")?) != 0 => lines = after(label)?,
                (
                    "" | "s_cbranch_execnz" | "s_nop" | "v_nop" | "s_clause" | "s_delay_alu"
                    | "s_setreg_imm32_b32",
                    _,
                ) => {}
                (word, _) if word.ends_with(':') || word.starts_with("s_wait") || word.starts_with('.') => {}
                _ => self.execute(line).with_context(|| format!("cannot run `{line}`"))?,
            }
        }
        bail!("the code does not end")
    }

    /// The halves of a dual instruction both read before either writes.
    fn execute(&mut self, line: &str) -> anyhow::Result<()> {
        let mut writes = Vec::new();
        for half in line.split(" :: ") {
            let mut words = half.split([' ', ',']).filter(|word| !word.is_empty());
            let mnemonic =
                words.next().unwrap_or_default().replace("dual_", "").replace("_e32", "").replace("_e64", "");
            let (modifiers, operands): (Vec<&str>, Vec<&str>) =
                words.partition(|word| *word == "offen" || word.contains(':') && !word.contains('['));
            let operands: Vec<Operand> = operands
                .into_iter()
                .map(|text| typed_operand(text, mnemonic.ends_with("64")))
                .collect::<anyhow::Result<_>>()?;
            let modifier = modifiers
                .iter()
                .find_map(|text| text.strip_prefix("offset:").or(text.strip_prefix("bitop3:")));
            let immediate = operand(modifier.unwrap_or("0"))?.constant;
            match mnemonic.split('_').collect::<Vec<_>>()[..] {
                ["buffer", ..] => self.note_access(&mnemonic, &operands, immediate),
                ["s", "load", _] => {
                    self.load(operands[0], self.read(operands[1]) + self.read(operands[2]) + immediate)?
                }
                ["scratch", "load", _] => self.load(operands[0], immediate)?,
                _ => writes.extend(self.compute(&mnemonic, &operands, immediate)?),
            }
        }
        writes.into_iter().for_each(|(destination, value)| self.write(destination, value));
        Ok(())
    }

    fn note_access(&mut self, mnemonic: &str, operands: &[Operand], immediate: u64) {
        let descriptor = [0, 1, 2, 3]
            .map(|word| self.read(Operand { first: operands[2].first + word, count: 1, ..operands[2] }));
        let (offset, scalar_offset) =
            (self.read(operands[1]).wrapping_add(immediate) as u32, self.read(operands[3]));
        // LLVM loads a narrow value into either half of a register.
        let mnemonic = mnemonic.replace("d16_b16", "u16").replace("d16_", "");
        self.accesses.push(format!("{mnemonic} {descriptor:x?} offset {offset:#x} + {scalar_offset:#x}"));
    }

    fn load(&mut self, destination: Operand, address: u64) -> anyhow::Result<()> {
        let words = self.memory.get(address as usize..).context("it reads past the arguments")?.as_chunks().0;
        let registers =
            (destination.first..destination.first + destination.count).map(|index| (destination.file, index));
        self.registers.extend(registers.zip(words.iter().map(|word| u32::from_le_bytes(*word))));
        Ok(())
    }

    /// What an ALU instruction writes.
    fn compute(
        &mut self,
        mnemonic: &str,
        operands: &[Operand],
        table: u64,
    ) -> anyhow::Result<Vec<(Operand, u64)>> {
        let (name, kind) = mnemonic.rsplit_once('_').context("it has no type")?;
        let (is_scalar, bits) =
            (name.starts_with('s'), if mnemonic.contains("64") && !name.contains("mad") { 64 } else { 32 });
        let name = name[2..].replace("_nc", "").replace("_u64", "");
        let has_carry = !is_scalar && (name.contains("_co") || name == "mad" && operands.len() == 5);
        let first_source = if is_scalar && name.starts_with("cmp") { 0 } else { 1 + usize::from(has_carry) };
        let source = |index: usize| operands.get(first_source + index).map_or(0, |&source| self.read(source));
        let [a, b, c] = [0, 1, 2].map(|index| u128::from(source(index) & u64::MAX >> (64 - bits)));
        let carry = if is_scalar { u128::from(self.scc) } else { c & 1 };
        let shift = |amount: u128| amount as u32 % bits;
        let result = match &*name {
            "mov" | "readfirstlane" => a,
            "movk" => a as i16 as u128,
            "brev" | "bfrev" => (a as u32).reverse_bits().into(),
            "add" | "add_co" => a + b,
            "addk" | "addk_co" => u128::from(self.read(operands[0])).wrapping_add(a as i16 as u128),
            "mulk" => u128::from(self.read(operands[0])).wrapping_mul(a as i16 as u128),
            "addc" | "addc_co" | "add_co_ci" => a + b + carry,
            "sub" | "sub_co" => a.wrapping_sub(b),
            "subrev" => b.wrapping_sub(a),
            "subb" | "subb_co" | "sub_co_ci" => a.wrapping_sub(b + carry),
            "add3" => a + b + c,
            "mul" | "mul_lo" => a * b,
            "mul_hi" => (a * b) >> 32,
            "mad" | "mad_co" => a * b + u128::from(source(2)),
            "and" => a & b,
            "or" | "or3" => a | b | c,
            "xor" => a ^ b,
            "andn2" | "and_not1" => a & !b,
            "and_or" => a & b | c,
            "bitset0" => u128::from(self.read(operands[0])) & !(1 << a),
            "bitset1" => u128::from(self.read(operands[0])) | 1 << a,
            "bitop2" | "bitop3" => (0..32)
                .map(|bit| {
                    u128::from(table >> (4 * (a >> bit & 1) + 2 * (b >> bit & 1) + (c >> bit & 1)) & 1) << bit
                })
                .sum(),
            "lshl" => a << shift(b),
            "lshlrev" => b << shift(a),
            "lshr" => a >> shift(b),
            "lshrrev" => b >> shift(a),
            "alignbit" => (a << 32 | b) >> shift(c),
            "lshl_add" => (a << shift(b)) + c,
            "lshl_or" => a << shift(b) | c,
            "add_lshl" => (a + b) << shift(c),
            "lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add" => (a << (name.as_bytes()[4] - b'0')) + b,
            "max" if kind.starts_with('u') => a.max(b),
            "cselect" => [b, a][usize::from(self.scc)],
            "cndmask" => [a, b]
                [if operands.len() > 3 { c as usize } else { self.read(operand("vcc_lo")?) as usize } & 1],
            "cmp_eq" => (a == b).into(),
            "cmp_lg" | "cmp_ne" => (a != b).into(),
            "cmp_gt" if kind.starts_with('u') => (a > b).into(),
            "cmp_lt" if kind.starts_with('u') => (a < b).into(),
            "and_saveexec" => {
                let (exec, lanes) = (operand("exec")?, self.read(operand("exec")?));
                return Ok(vec![(operands[0], lanes), (exec, lanes & a as u64)]);
            }
            _ => bail!("it is unknown"),
        };
        let carries = result >> bits != 0;
        match &*name {
            _ if !is_scalar || mnemonic.contains("_nc") => {}
            "add" | "add_co" | "addc" | "add_co_ci" | "sub" | "sub_co" | "subb" | "sub_co_ci" => {
                self.scc = carries
            }
            "and" | "or" | "cmp_eq" | "cmp_lg" | "cmp_gt" | "cmp_lt" => self.scc = result != 0,
            _ => {}
        }
        Ok(operands[..first_source].iter().copied().zip([result as u64, carries.into()]).collect())
    }

    fn read(&self, operand: Operand) -> u64 {
        let word = |index| {
            u64::from(*self.registers.get(&(operand.file, operand.first + index)).unwrap_or(&UNWRITTEN))
        };
        (0..operand.count.min(2)).map(|index| word(index) << (32 * index)).sum::<u64>() | operand.constant
    }

    fn write(&mut self, operand: Operand, value: u64) {
        for index in 0..operand.count {
            self.registers.insert((operand.file, operand.first + index), (value >> (32 * index)) as u32);
        }
    }
}

/// LLVM prints an inline constant as a float of the operand's width, whatever its type.
fn typed_operand(text: &str, is_wide: bool) -> anyhow::Result<Operand> {
    let Some(float) = text.parse::<f64>().ok().filter(|_| text.contains('.')) else { return operand(text) };
    let constant = if is_wide { float.to_bits() } else { (float as f32).to_bits().into() };
    Ok(Operand { file: 0, first: 0, count: 0, constant })
}

fn operand(text: &str) -> anyhow::Result<Operand> {
    let registers = |file, first, count| Ok(Operand { file, first, count, constant: 0 });
    let constant = |constant| Ok(Operand { file: 0, first: 0, count: 0, constant });
    match text.as_bytes() {
        b"off" | b"null" => constant(0),
        b"vcc" | b"exec" => registers(text.as_bytes()[1], 0, 2),
        b"vcc_lo" | b"exec_lo" => registers(text.as_bytes()[1], 0, 1),
        [file @ (b's' | b'v'), ..] => {
            let range = text[1..].trim_matches(['[', ']']);
            let (first, last) = range.split_once(':').unwrap_or((range, range));
            registers(*file, first.parse()?, last.parse::<u32>()? + 1 - first.parse::<u32>()?)
        }
        [b'l', b'i', b't', ..] => operand(text.split(['(', ')']).nth(1).unwrap_or_default()),
        [b'0', b'x', ..] => constant(u64::from_str_radix(&text[2..], 16)?),
        _ => constant(text.parse::<i64>()? as u64),
    }
}
