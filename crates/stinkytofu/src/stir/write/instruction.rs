//! One instruction as a `.stir` operation, or as two if it is a dual one.

use std::borrow::Cow;
use std::io::Write;

use wavesmith_isa::{
    Control, Counter, Instruction, MemoryKind, Modifier, Operand, OperandKind, Role, Spaces, Traits, Unit,
};

use super::blocks::INDENT;
use super::{StirOptions, write_name};
use crate::stir::attributes::{DELAY_TYPES, EXTENSION, Field, FieldKind, KEYS, WAIT_KEYS};
use crate::stir::final_text::FinalInstruction;
use crate::stir::parts::{self, InstructionParts};

/// `None` if an operand is an address that cannot be separated from its neighbours in the text.
pub(super) fn write_operation(
    final_instruction: &FinalInstruction,
    preserved: &[u8],
    options: StirOptions,
    out: &mut Vec<u8>,
) -> Option<()> {
    let (instruction, is_dual) =
        (&final_instruction.instruction, final_instruction.instruction.opcode.second_half().is_some());
    for (index, (canonical, written)) in final_instruction.iter_halves().enumerate() {
        let mut line = Line { results: Vec::new(), sources: Vec::new(), fields: Vec::new() };
        let results = if is_dual { 1 } else { parts::count_results(instruction.opcode) };
        if !line.add_counts(final_instruction) {
            line.add_operands(instruction, results, &canonical, written.as_ref())?;
        }
        line.add_modifiers(instruction, &canonical);
        line.add_implicit_operands(final_instruction, options);
        if !final_instruction.tokens.is_empty() {
            line.set_field("memtoken", "tokens", format!("{:?}", final_instruction.tokens).replace(' ', ""));
        }
        if index > 0 {
            out.extend([b"\n", INDENT].concat());
        }
        line.write(
            &if is_dual { canonical.mnemonic.into() } else { final_instruction.get_minimal_mnemonic() },
            instruction,
            out,
        );
        out.extend([preserved, b" }"].concat());
    }
    Some(())
}

struct Line {
    results: Vec<String>,
    sources: Vec<String>,
    /// Each with its key, and with no name if it only makes the key appear.
    fields: Vec<(&'static str, Cow<'static, str>, String)>,
}

impl Line {
    fn set_field(&mut self, key: &'static str, field: impl Into<Cow<'static, str>>, value: impl ToString) {
        self.fields.push((key, field.into(), value.to_string()));
    }

    /// Adds the fields of a wait or a delay hint. Returns whether they make its operand redundant.
    fn add_counts(&mut self, final_instruction: &FinalInstruction) -> bool {
        let instruction = &final_instruction.instruction;
        if let Operand::DelayAlu(delay) = instruction.operands[0] {
            return self.add_delay(delay.0);
        }
        let Some(wait) = instruction.wait().filter(|_| instruction.opcode.sync_kind().is_some()) else {
            return false;
        };
        let contains_all = |fields: &[(&str, Counter)]| {
            wait.iter().all(|(counter, _)| fields.iter().any(|field| field.1 == counter))
        };
        let Some(&(key, fields)) = WAIT_KEYS.iter().find(|known| !wait.is_none() && contains_all(known.1))
        else {
            return false;
        };
        for (index, &(field, counter)) in fields.iter().enumerate() {
            let count =
                wait.get(counter).filter(|_| fields[..index].iter().all(|earlier| earlier.1 != counter));
            if count.is_some() || !counter.is_wait_alu_field() {
                self.set_field(key, field, count.map_or(-1, i32::from));
            }
        }
        let mut rebuilt = Vec::new();
        wait.for_each_instruction(final_instruction.target.arch, |wait| rebuilt.push(wait));
        matches!(instruction.opcode.operands()[0].kind, OperandKind::WaitAlu | OperandKind::Waitcnt)
            && rebuilt == [*instruction]
    }

    fn add_delay(&mut self, bits: u16) -> bool {
        let named = |code: u16| {
            DELAY_TYPES.iter().find_map(|(name, base, distances)| {
                code.checked_sub(*base)
                    .filter(|distance| distances.contains(distance))
                    .map(|distance| (format!("\"{name}\""), distance))
            })
        };
        let skip = bits >> 4 & 7;
        let (Some(first), Some(second), ..=5) = (named(bits & 15), named(bits >> 7), skip) else {
            return false;
        };
        self.set_field("delayalu", "instid0Type", first.0);
        self.set_field("delayalu", "instid0Distance", first.1);
        if bits >> 4 != 0 {
            self.set_field("delayalu", "instSkip", skip);
            self.set_field("delayalu", "instid1Type", second.0);
            self.set_field("delayalu", "instid1Distance", second.1);
        }
        true
    }

    fn add_operands(
        &mut self,
        instruction: &Instruction,
        results: usize,
        canonical: &InstructionParts,
        written: Option<&InstructionParts>,
    ) -> Option<()> {
        for (operand_index, &operand) in canonical.operands.iter().enumerate() {
            let written = written.map(|written| written.operands[operand_index]);
            let (role, index) = if operand_index < results {
                ("dst", operand_index)
            } else {
                ("src", operand_index - results)
            };
            let spelled = match (instruction.hwreg(), written) {
                (Some(hwreg), _) if operand.starts_with("hwreg(") => parts::format_hwreg(hwreg),
                _ if operand.contains('?') => format_symbol(written?),
                (_, Some(written))
                    if written.contains('%') && !written.contains('[') || written.starts_with('%') =>
                {
                    format_symbol(written)
                }
                _ if let Some(register) = self.convert_register(operand, role, index) => register,
                (_, Some(written))
                    if operand != "null"
                        && let Some(number) = format_number(written) =>
                {
                    number
                }
                _ => format_number(operand).unwrap_or_else(|| format_symbol(operand)),
            };
            if operand_index < results { &mut self.results } else { &mut self.sources }.push(spelled);
        }
        Some(())
    }

    /// A register in StinkyTofu's classes, with its sign and its half moved to their fields.
    fn convert_register(&mut self, operand: &str, role: &str, index: usize) -> Option<String> {
        let unsigned = operand.strip_prefix('-');
        let inner = unsigned.unwrap_or(operand).strip_circumfix('|', '|');
        let named = inner.or(unsigned).unwrap_or(operand);
        let (name, half) = named.split_once('.').unwrap_or((named, ""));
        let is_numbered = |rest: &str| rest.starts_with(|next: char| next.is_ascii_digit() || next == '[');
        let register = match name {
            _ if index > 2 && named != operand || index > 3 && !half.is_empty() => return None,
            "vcc" | "exec" => format!("{name}[0:1]"),
            "vcc_lo" | "vcc_hi" | "exec_lo" | "exec_hi" => format!("{name}0"),
            _ => name
                .strip_prefix(['v', 's', 'a', 'm'])
                .filter(|rest| is_numbered(rest))
                .map(|_| name.to_owned())?,
        };
        for (is_set, modifier) in [(unsigned.is_some(), "neg"), (inner.is_some(), "abs")] {
            if is_set {
                self.set_field("vop3", format!("{modifier}_{role}{index}"), true);
            }
        }
        if !half.is_empty() {
            self.set_field("true16", format!("{role}{index}"), u8::from(half == "h"));
        }
        Some(register)
    }

    fn add_modifiers(&mut self, instruction: &Instruction, canonical: &InstructionParts) {
        let own_key = get_own_key(instruction);
        if let Some(key @ ("ds" | "mubuf" | "mfma")) = own_key {
            self.set_field(key, "", "");
        }
        let keys = own_key.into_iter().chain(["sdwa", "dpp", "vop3", "vop3p", "matrix_fmt"]);
        let fields = || {
            keys.clone()
                .filter_map(|key| KEYS.iter().find(|known| known.0 == key))
                .flat_map(|&(key, fields)| fields.iter().map(move |field| (key, field)))
        };
        for &modifier in &canonical.modifiers {
            match fields().find_map(|(key, field)| {
                Some((key, field.name, get_field_value(field, modifier, instruction)?))
            }) {
                Some((key, field, value)) => self.set_field(key, field, value),
                None => {
                    let (name, value) = modifier.split_once(':').unwrap_or((modifier, "true"));
                    let is_bare =
                        value == "true" || value.bytes().all(|byte| b"0123456789[],".contains(&byte));
                    self.set_field(
                        EXTENSION,
                        name.to_owned(),
                        if is_bare { value.to_owned() } else { format!("{value:?}") },
                    );
                }
            }
        }
        self.add_implied_fields(instruction, own_key);
    }

    fn add_implied_fields(&mut self, instruction: &Instruction, own_key: Option<&str>) {
        if own_key == Some("ds") {
            let pair = [Modifier::Offset0, Modifier::Offset1]
                .map(|modifier| (modifier.name(), instruction.modifier(modifier)));
            self.set_field("ds", "na", 1 + u8::from(pair[0].1.is_some()));
            pair.into_iter()
                .filter(|(_, offset)| *offset == Some(0))
                .for_each(|(field, _)| self.set_field("ds", field, 0));
        }
        if instruction.opcode.modifier_field(Modifier::Dpp8).is_some() {
            self.set_field("dpp", "isDPP8", true);
        }
        let negated = |field: &str| self.fields.iter().any(|known| known.1 == field);
        let (low, high) = (negated("negLo"), negated("negHi"));
        if low || high {
            self.fields.extend(
                (low != high)
                    .then(|| ("mfma", if low { "negHi" } else { "negLo" }.into(), "[0,0,0]".to_owned())),
            );
            self.set_field("mfma", "numNegSrcs", 3);
        }
    }

    /// SCC is always shown if it is an instruction's only result, or a branch's condition.
    fn add_implicit_operands(&mut self, final_instruction: &FinalInstruction, options: StirOptions) {
        let instruction = &final_instruction.instruction;
        let is_branch = instruction.opcode.control() == Control::ConditionalBranch;
        let shows_scc = options.shows_implicit_operands
            || is_branch
            || self.results.is_empty() && instruction.opcode.sync_kind().is_none();
        instruction.for_each_access(final_instruction.target, |access| {
            if shows_scc && access.role == Role::Implicit && access.units.first == Unit::SCC {
                if access.mode.writes() { &mut self.results } else { &mut self.sources }
                    .push("SCC0".to_owned());
            }
        });
        let uses = instruction.memory().map_or([true; 2], |memory| {
            [memory.writes, memory.reads].map(|spaces| spaces.contains(Spaces::LDS))
        });
        for (list, _) in [&mut self.results, &mut self.sources]
            .into_iter()
            .zip(uses)
            .filter(|&(_, is_used)| is_used && options.shows_implicit_operands)
        {
            list.extend(final_instruction.tokens.iter().map(|token| format!("LDS{token}")));
        }
    }

    /// All but the closing brace.
    fn write(&self, mnemonic: &str, instruction: &Instruction, out: &mut Vec<u8>) {
        let (results, equals) = (self.results.join(", "), if self.results.is_empty() { "" } else { " = " });
        let (sources, latency) = (self.sources.join(", "), instruction.timing().latency);
        let mut text = format!(
            "{results}{equals}\"st.{mnemonic}\"({sources}) {{ issueCycles = 1, latencyCycles = {latency}"
        );
        for (index, &(key, ..)) in self.fields.iter().enumerate() {
            if self.fields[..index].iter().all(|earlier| earlier.0 != key) {
                text += &format!(", mod.{key} = {{ {} }}", self.format_fields(key).join(", "));
            }
        }
        out.write_all(text.as_bytes()).expect("writing to a `Vec` cannot fail");
    }

    fn format_fields(&self, key: &str) -> Vec<String> {
        let set = || self.fields.iter().filter(|field| field.0 == key);
        let Some(fields) = crate::stir::attributes::get_fields(key.as_bytes()) else {
            return set().map(|(_, name, value)| format!("{name} = {value}")).collect();
        };
        let value =
            |field: &Field| set().find(|known| known.1 == field.name).map(|known| &*known.2).or(field.absent);
        fields.iter().filter_map(|field| Some(format!("{} = {}", field.name, value(field)?))).collect()
    }
}

/// The key that only this kind of instruction has.
fn get_own_key(instruction: &Instruction) -> Option<&'static str> {
    let Some(memory) = instruction.memory() else { return instruction.is(Traits::MATRIX).then_some("mfma") };
    Some(match memory.kind {
        MemoryKind::WriteBack | MemoryKind::Invalidate | MemoryKind::WriteBackInvalidate => "cache_scope",
        _ if instruction.is(Traits::DS) => "ds",
        _ if instruction.is(Traits::SMEM) => "smem",
        _ if instruction.is(Traits::FLAT_ENCODED)
            && memory.kind != MemoryKind::Prefetch
            && (memory.reads | memory.writes).contains(Spaces::SCRATCH) =>
        {
            "flat"
        }
        _ if instruction.is(Traits::FLAT_ENCODED) => "global",
        _ if instruction.opcode.modifier_field(Modifier::Offset).is_some() => "mubuf",
        _ => return None,
    })
}

/// The value that `field` takes for a modifier as LLVM prints it, if it is that field's.
fn get_field_value(field: &Field, modifier: &str, instruction: &Instruction) -> Option<String> {
    let (name, value) = modifier.split_once(':').unwrap_or((modifier, ""));
    match field.kind {
        FieldKind::Choice(spellings) => {
            spellings.iter().position(|&spelling| spelling == modifier).map(|index| index.to_string())
        }
        FieldKind::DppControl => {
            let bits = instruction.modifier(Modifier::Dpp)?;
            (wavesmith_asm::format_dpp_control(bits, instruction.opcode.arch())? == modifier)
                .then(|| bits.to_string())
        }
        _ if name != field.modifier => None,
        // An explicit zero selects an encoding, which the field cannot express.
        FieldKind::Number if value == "0x0" => None,
        FieldKind::Flag => Some("true".to_owned()),
        FieldKind::NamedFlag => Some(format!("\"{name}\"")),
        FieldKind::Name => Some(format!("\"{value}\"")),
        FieldKind::Number | FieldKind::Mask => parts::parse_integer(value.as_bytes())
            .or(instruction.modifier(Modifier::Swizzle).map(i64::from))
            .map(|number| number.to_string()),
        FieldKind::List if value.starts_with('[') => Some(value.to_owned()),
        FieldKind::List => Some(format!("[{value}]")),
        FieldKind::Text | FieldKind::Indirect => None,
    }
}

/// A number as StinkyTofu prints it, as long as no digit is lost that way.
fn format_number(text: &str) -> Option<String> {
    if let Some(value) = parts::parse_integer(text.as_bytes()) {
        let is_hex = text.contains(['x', 'X']);
        return Some(if is_hex {
            text.to_owned()
        } else if i32::try_from(value).is_ok() {
            value.to_string()
        } else {
            format_symbol(text)
        });
    }
    let value: f64 = text
        .parse()
        .ok()
        .filter(|_| text.trim_start_matches('-').starts_with(|first: char| first.is_ascii_digit()))?;
    let rounded = format!("{value:.6}");
    Some(if rounded.parse() == Ok(value) { rounded } else { text.to_owned() })
}

fn format_symbol(text: &str) -> String {
    let mut out = Vec::new();
    write_name(crate::stir::parse_block_label(text.as_bytes()).unwrap_or(text.as_bytes()), &mut out);
    String::from_utf8_lossy_owned(out)
}
