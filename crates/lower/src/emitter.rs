//! Values as dwords in registers, and the statements that compute them.

use std::fmt::{self, Display, Write as _};
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavesmith_isa::{Target, WaveSize};

/// Collects the instructions of one function or one fragment.
pub struct Emitter {
    pub(super) target: Target,
    /// The prefix of the name of each virtual register and label.
    prefix: String,
    arrays: Vec<Array>,
    /// The text of all statements, in creation order.
    text: String,
    /// The statements outside all loops, then those of each open loop.
    pub(super) loop_scopes: Vec<Vec<Statement>>,
    /// The value-numbering table: the results of pure operations, by name, class and inputs.
    pub(super) value_numbers: FxHashMap<(&'static str, Class, Dwords), Dwords>,
    /// The comment for the next statements.
    comment: String,
    /// The source range of the next statements.
    origin: Range<u32>,
    label_count: u32,
}

/// 32 bits of a value, or one boolean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dword {
    Constant(u32),
    Register { array: u32, index: u32 },
}

pub type Dwords = SmallVec<Dword, 4>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Scalar,
    Vector,
    /// One bit for each lane. As a number, it is 0 or 1.
    Mask,
}

/// A tuple of consecutive registers.
#[derive(Clone)]
struct Array {
    class: Class,
    length: u32,
    /// The loop depth of its definition.
    depth: usize,
    /// The array whose registers it names: itself, or the variable of a loop that has ended.
    storage: u32,
    /// The name prefix and the first index of registers that the caller chose.
    external: Option<Box<(String, String)>>,
}

pub(super) struct Statement {
    text: Range<usize>,
    origin: Range<u32>,
    reads: Dwords,
    /// `None` if it has a side effect.
    result: Option<Dword>,
}

impl Dword {
    pub const ZERO: Dword = Dword::Constant(0);

    pub fn as_constant(self) -> Option<u32> {
        if let Dword::Constant(value) = self { Some(value) } else { None }
    }
}

impl Emitter {
    /// `prefix` consists of letters, digits and `_`, and must be unique within a file.
    pub fn new(target: Target, prefix: &str) -> Emitter {
        Emitter {
            target,
            prefix: prefix.to_owned(),
            arrays: Vec::new(),
            text: String::new(),
            loop_scopes: vec![Vec::new()],
            value_numbers: FxHashMap::default(),
            comment: String::new(),
            origin: 0..0,
            label_count: 0,
        }
    }

    /// The text of every live statement.
    pub fn finish(self) -> String {
        self.iter_live_statements().map(|statement| &self.text[statement.text.clone()]).collect()
    }

    /// As [`finish`](Self::finish), with the origin of each line.
    pub fn finish_with_origins(self) -> (String, Vec<Range<u32>>) {
        let (mut text, mut origins) = (String::new(), Vec::new());
        for statement in self.iter_live_statements() {
            let lines = &self.text[statement.text.clone()];
            text += lines;
            origins.extend(lines.lines().map(|_| statement.origin.clone()));
        }
        (text, origins)
    }

    /// Dead code elimination: the statements that have a side effect or that such a statement depends on.
    fn iter_live_statements(&self) -> impl Iterator<Item = &Statement> {
        let statements: Vec<&Statement> = self.loop_scopes.iter().flatten().collect();
        let mut writers = vec![SmallVec::<usize, 2>::new(); self.arrays.len()];
        let mut pending = Vec::new();
        for (index, statement) in statements.iter().enumerate() {
            match statement.result.and_then(|dword| self.get_array(dword)) {
                Some(array) if array.external.is_none() => writers[array.storage as usize].push(index),
                _ => pending.push(index),
            }
        }
        let mut needed = vec![false; statements.len()];
        while let Some(index) = pending.pop() {
            needed[index] = true;
            for array in statements[index].reads.iter().filter_map(|&dword| self.get_array(dword)) {
                pending.extend(writers[array.storage as usize].drain(..));
            }
        }
        statements.into_iter().zip(needed).filter_map(|(statement, is_needed)| is_needed.then_some(statement))
    }

    /// New virtual registers.
    pub fn create_registers(&mut self, class: Class, length: usize) -> Dwords {
        self.create_registers_at(self.get_loop_depth(), class, length)
    }

    /// The caller's registers, fixed or virtual: `name[first]` and those after it, such as `v[4]`, `s[Address+2]`
    /// or `%v_tile[0]`.
    pub fn create_external(&mut self, class: Class, name: &str, first: &str, length: usize) -> Dwords {
        let dwords = self.create_registers_at(0, class, length);
        self.arrays.last_mut().expect("just added").external =
            Some(Box::new((name.to_owned(), first.to_owned())));
        dwords
    }

    /// Whether its value may differ between lanes.
    pub fn is_divergent(&self, dword: Dword) -> bool {
        self.get_class(dword) != Class::Scalar
    }

    /// Sets the comment that the next instructions get.
    pub fn set_comment(&mut self, comment: impl Display) {
        self.comment.clear();
        write!(self.comment, "{comment}").expect("writing to a `String` cannot fail");
    }

    /// Sets the byte range in the caller's source that the next instructions and labels come from.
    pub fn set_origin(&mut self, origin: Range<usize>) {
        self.origin = origin.start as u32..origin.end as u32;
    }

    /// The number of register arrays so far, which bounds the work.
    pub fn get_array_count(&self) -> usize {
        self.arrays.len()
    }

    pub(super) fn create_registers_at(&mut self, depth: usize, class: Class, length: usize) -> Dwords {
        let (array, length) = (self.arrays.len() as u32, length as u32);
        self.arrays.push(Array { class, length, depth, storage: array, external: None });
        (0..length).map(|index| Dword::Register { array, index }).collect()
    }

    /// The value of a loop's variable after the loop.
    pub(super) fn get_exit_value(&mut self, variable: Dword) -> Dword {
        let Some(array) = self.get_array(variable) else { return variable };
        self.arrays.push(Array { depth: self.get_loop_depth(), ..array.clone() });
        Dword::Register { array: self.arrays.len() as u32 - 1, index: 0 }
    }

    pub(super) fn get_class(&self, dword: Dword) -> Class {
        self.get_array(dword).map_or(Class::Scalar, |array| array.class)
    }

    pub(super) fn get_loop_depth(&self) -> usize {
        self.loop_scopes.len() - 1
    }

    /// The smallest loop depth at which all of `dwords` are defined.
    pub(super) fn get_definition_depth(&self, dwords: &[Dword]) -> usize {
        dwords.iter().filter_map(|&dword| self.get_array(dword)).map(|array| array.depth).max().unwrap_or(0)
    }

    /// Whether `dwords` are one whole array of `class`, which can be an operand without a copy.
    pub(super) fn is_tuple(&self, dwords: &[Dword], class: Class) -> bool {
        let Dword::Register { array, .. } = dwords[0] else { return false };
        let whole = (0..self.arrays[array as usize].length).map(|index| Dword::Register { array, index });
        self.get_class(dwords[0]) == class && (dwords.len() == 1 || dwords.iter().copied().eq(whole))
    }

    /// Writes a constant or consecutive registers as an operand.
    pub(super) fn write_operand(&self, dwords: &[Dword], out: &mut String) -> fmt::Result {
        let (array, first) = match dwords[0] {
            Dword::Constant(value) if (-16..=64).contains(&(value as i32)) => {
                return write!(out, "{}", value as i32);
            }
            Dword::Constant(value) => return write!(out, "{value:#x}"),
            Dword::Register { array, index } => (&self.arrays[array as usize], index),
        };
        let is_wide_mask = array.class == Class::Mask && self.target.wave == WaveSize::Wave64;
        let last = first + dwords.len() as u32 - 1 + u32::from(is_wide_mask);
        let base = if let Some((name, base)) = array.external.as_deref() {
            out.push_str(name);
            base
        } else {
            out.extend([if array.class == Class::Vector { "%v_" } else { "%s_" }, &self.prefix]);
            write!(out, "{}", array.storage)?;
            if first == last && array.length == 1 {
                return Ok(());
            }
            "0"
        };
        for (opening, index) in [('[', first), (':', last)].into_iter().take(1 + usize::from(first < last)) {
            out.push(opening);
            match base.parse::<u32>() {
                Ok(base) => write!(out, "{}", base.saturating_add(index))?,
                Err(_) => write!(out, "{base}+{index}")?,
            }
        }
        out.write_char(']')
    }

    /// Adds a statement with one instruction for each of `lines`, which `write` formats.
    pub(super) fn push_statement<Line>(
        &mut self,
        depth: usize,
        reads: Dwords,
        result: Option<Dword>,
        lines: impl IntoIterator<Item = Line>,
        write: impl Fn(&Emitter, Line, &mut String) -> fmt::Result,
    ) {
        let mut text = std::mem::take(&mut self.text);
        let start = text.len();
        for (index, line) in lines.into_iter().enumerate() {
            text.push('\t');
            write(self, line, &mut text).expect("writing to a `String` cannot fail");
            if index == 0 && !self.comment.is_empty() {
                text.extend([" ; ", &self.comment]);
            }
            text.push('\n');
        }
        self.loop_scopes[depth].push(Statement {
            text: start..text.len(),
            origin: self.origin.clone(),
            reads,
            result,
        });
        self.text = text;
    }

    pub(super) fn create_label(&mut self) -> String {
        self.label_count += 1;
        format!(".L{}_{}", self.prefix, self.label_count)
    }

    pub(super) fn bind_label(&mut self, label: &str) {
        let (depth, start) = (self.get_loop_depth(), self.text.len());
        self.text.extend([label, ":\n"]);
        self.loop_scopes[depth].push(Statement {
            text: start..self.text.len(),
            origin: self.origin.clone(),
            reads: Dwords::new(),
            result: None,
        });
    }

    fn get_array(&self, dword: Dword) -> Option<&Array> {
        let Dword::Register { array, .. } = dword else { return None };
        Some(&self.arrays[array as usize])
    }
}
