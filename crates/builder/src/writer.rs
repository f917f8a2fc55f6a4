//! Assembly text under construction, in rocisa's layout.

use std::fmt::{Display, Write};

use wavesmith_isa::{Modifier, Opcode, Target, WaveSize};

use crate::class::Kind;
use crate::parameters::Family;
use crate::value::Arguments;
use crate::{Class, ParameterDefault, Result, Value, matrix, memory, synchronization};

pub struct AssemblyWriter {
    pub target: Target,
    pub text: String,
    line_start: usize,
}

/// The comment and the memory tokens that follow an instruction.
#[derive(Clone, Copy, Default)]
pub(crate) struct Annotation<'a> {
    comment: &'a str,
    tokens: &'a [u32],
}

const COMMENT_COLUMN: usize = 50;

impl AssemblyWriter {
    pub fn new(target: Target) -> AssemblyWriter {
        AssemblyWriter { target, text: String::new(), line_start: 0 }
    }

    /// Appends an instruction. `values` has one entry for each of the class's parameters.
    pub fn add_instruction(&mut self, class: &Class, values: &[Value], tokens: &[u32]) -> Result {
        let arguments = Arguments { class, values };
        let written = find_comment(arguments)
            .and_then(|comment| self.write_instruction(arguments, Annotation { comment, tokens }));
        written.map_err(|cause| format!("{}: {cause}", class.name))
    }

    /// Appends preformatted `lines`, and tags each of their instructions with `tokens`.
    pub fn add_text(&mut self, lines: &str, tokens: &[u32]) {
        if tokens.is_empty() {
            return self.text.push_str(lines);
        }
        for line in lines.lines() {
            let (code, comment) = line.split_once("//").unwrap_or((line, ""));
            let tokens = if code.trim().is_empty() { &[] } else { tokens };
            self.start_line(code.trim_end());
            self.end_line(Annotation { comment: comment.trim(), tokens });
        }
    }

    /// Appends text that starts on a line of its own.
    pub fn add_lines(&mut self, lines: &str) {
        self.start_line(lines);
    }

    /// Starts or ends a pinned region.
    pub fn set_pinned(&mut self, is_pinned: bool) {
        self.start_line(if is_pinned { "// wavesmith: pin\n" } else { "// wavesmith: unpin\n" });
    }

    fn write_instruction(&mut self, arguments: Arguments, annotation: Annotation) -> Result {
        let (class, arch) = (arguments.class, self.target.arch);
        match class.kind {
            Kind::Single => self.write_single(class.get_opcode(arch)?, arguments, &class.operands)?,
            Kind::Matrix => matrix::write_instruction(self, arguments)?,
            Kind::Mask => self.write_mask_move(&arguments.values[0], &arguments.values[1])?,
            Kind::CompareExec => return self.write_compare_exec(arguments, annotation),
            Kind::Wait => return synchronization::write_waits(self, arguments, annotation),
            Kind::WaitAlu => return synchronization::write_alu_wait(self, arguments, annotation),
            Kind::Barrier => return synchronization::write_barrier(self, arguments, annotation),
            Kind::Repeat => return synchronization::write_repeated(self, arguments, annotation),
        }
        self.end_line(annotation);
        Ok(())
    }

    fn write_single(&mut self, opcode: Opcode, arguments: Arguments, operands: &[usize]) -> Result {
        self.start_line(opcode.stem());
        if matches!(arguments.class.family, Family::Scalar | Family::Vector) {
            operands.iter().try_for_each(|&index| self.add_argument(arguments, index))?;
        } else {
            memory::write_operands(self, opcode, arguments)?;
        }
        self.add_printed_modifiers(arguments)
    }

    /// Where `v_cmpx` writes only EXEC, any other destination requires a `v_cmp` and a move.
    fn write_compare_exec(&mut self, arguments: Arguments, annotation: Annotation) -> Result {
        let (class, result) = (arguments.class, &arguments.values[0]);
        let opcode = class.get_opcode(self.target.arch)?;
        if opcode.operands().len() == class.operands.len() {
            self.write_single(opcode, arguments, &class.operands)?;
        } else if result.is_none() || result.as_text() == self.select_by_wave_size(["exec_lo", "exec"]) {
            self.write_single(opcode, arguments, &class.operands[1..])?;
        } else {
            self.write_single(
                self.find_opcode(&opcode.stem().replace("cmpx", "cmp"))?,
                arguments,
                &class.operands,
            )?;
            self.end_line(annotation);
            self.write_mask_move(&self.select_by_wave_size(["exec_lo", "exec"]), result)?;
        }
        self.end_line(annotation);
        Ok(())
    }

    fn write_mask_move(&mut self, destination: &dyn Display, source: &Value) -> Result {
        self.start_line(self.select_by_wave_size(["s_mov_b32", "s_mov_b64"]));
        self.add_operand(destination);
        self.add_value(source)
    }

    fn select_by_wave_size(&self, by_wave: [&'static str; 2]) -> &'static str {
        by_wave[usize::from(self.target.wave == WaveSize::Wave64)]
    }

    pub(crate) fn find_opcode(&self, mnemonic: &str) -> Result<Opcode> {
        let arch = self.target.arch;
        Opcode::named(arch, mnemonic).ok_or_else(|| format!("{} has no {mnemonic}", arch.name()))
    }

    pub(crate) fn start_line(&mut self, mnemonic: &str) {
        // Otherwise the instruction would become part of a preceding comment.
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.line_start = self.text.len();
        self.text.push_str(mnemonic);
    }

    /// Appends the argument at `index` as an operand, or its default.
    pub(crate) fn add_argument(&mut self, arguments: Arguments, index: usize) -> Result {
        let parameter = &arguments.class.parameters[index];
        match (&arguments.values[index], arguments.class.get_default(parameter)) {
            (Value::None, ParameterDefault::Required) => {
                return Err(format!("`{}` must not be None", parameter.name));
            }
            (Value::None, ParameterDefault::Literal(_)) => {}
            (Value::None, ParameterDefault::Off) => self.add_operand(&"off"),
            (Value::None, ParameterDefault::Vcc) => {
                self.add_operand(&self.select_by_wave_size(["vcc_lo", "vcc"]))
            }
            (value, _) => self.add_value(value)?,
        }
        Ok(())
    }

    pub(crate) fn add_value(&mut self, value: &Value) -> Result {
        match value {
            Value::None | Value::List(_) | Value::Memory(_) => Err(format!("an operand cannot be {value}")),
            Value::Float(float) if !float.is_finite() => {
                Err(format!("write {float} as its bits, such as 0x7f800000"))
            }
            _ => {
                self.add_operand(value);
                Ok(())
            }
        }
    }

    pub(crate) fn add_operand(&mut self, operand: &dyn Display) {
        let is_first = !self.text[self.line_start..].contains(' ');
        self.text.push_str(if is_first { " " } else { ", " });
        _ = write!(self.text, "{operand}");
    }

    pub(crate) fn add_modifier(&mut self, modifier: impl Display) {
        _ = write!(self.text, " {modifier}");
    }

    /// The modifiers that are spelled alike on every target. The reader rejects those that the opcode lacks.
    fn add_printed_modifiers(&mut self, arguments: Arguments) -> Result {
        let Arguments { class, values } = arguments;
        for (parameter, value) in class.parameters.iter().zip(values).skip(class.operands.len()) {
            match (parameter.name, value) {
                (_, Value::None) | ("comment", _) => {}
                ("modifiers", Value::Text(_)) | (_, Value::Printed(_))
                    if !value.as_text().trim().is_empty() =>
                {
                    self.add_modifier(value.as_text().trim());
                }
                (_, Value::Text(_) | Value::Printed(_)) | ("scope", Value::Integer(_)) => {}
                (_, Value::Memory(_)) if !matches!(class.family, Family::Scalar | Family::Vector) => {}
                (name, _) => return Err(format!("`{name}` cannot be {value}")),
            }
        }
        Ok(())
    }

    pub(crate) fn end_line(&mut self, Annotation { comment, tokens }: Annotation) {
        let mut comments = comment.split(['\n', '\r']).filter(|line| !line.is_empty());
        let first = comments.next();
        if first.is_some() || !tokens.is_empty() {
            let padding = COMMENT_COLUMN.saturating_sub(self.text.len() - self.line_start);
            self.text.extend(std::iter::repeat_n(' ', padding));
            self.text.push_str(" //");
        }
        first.inspect(|comment| self.add_modifier(comment));
        for (index, token) in tokens.iter().enumerate() {
            _ = write!(self.text, "{}{token}", if index == 0 { " st.token:" } else { "," });
        }
        self.text.push('\n');
        comments.for_each(|line| _ = writeln!(self.text, "{:COMMENT_COLUMN$} // {line}", ""));
    }
}

/// rocisa's classes differ in the modifiers that precede the comment, so a string in a modifier's position is the
/// comment.
fn find_comment<'a>(arguments: Arguments<'a>) -> Result<&'a str> {
    let Arguments { class, values } = arguments;
    let mut comment = arguments.get("comment").as_text();
    for (parameter, value) in class.parameters.iter().zip(values).skip(class.operands.len()) {
        let Value::Text(text) = value else { continue };
        if matches!(parameter.name, "comment" | "modifiers") || text.is_empty() {
            continue;
        }
        let first_token = text.trim().split(':').next().unwrap_or_default();
        if !comment.is_empty() || Modifier::named(first_token.as_bytes()).is_some() {
            return Err(format!(
                "`{}` does not accept a string: pass modifiers as text with `modifiers=`",
                parameter.name
            ));
        }
        comment = text;
    }
    Ok(comment)
}
