//! The label that each block's name becomes. Block names belong to their function, and labels to the file.
//!
//! That depends on the whole file, so names are first written unchanged, and patched at the end.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::token::Token;
use crate::stir::BLOCK_PREFIX;
use wavesmith_asm::cursor::SyntaxError;
use wavesmith_asm::{lines, write_symbol_name};

type Name<'text> = Cow<'text, [u8]>;

#[derive(Default)]
pub(super) struct Names<'text> {
    /// In the order of the text.
    uses: Vec<Use<'text>>,
    function_count: usize,
}

struct Use<'text> {
    name: Token<'text>,
    role: Role,
    /// What has been written for it.
    text: Range<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A function's header, at this line of the text.
    Header(u32),
    /// A block with no label of its own.
    BareBlock,
    Label,
    Operand,
    /// An operand of a pseudo-operation, which is left unchanged.
    PseudoOperand,
    Successor,
}

/// The blocks of one function, or of the code before the first.
struct Scope<'text> {
    number: usize,
    blocks: FxHashMap<Name<'text>, Block>,
}

#[derive(Clone, Copy, Default)]
struct Block {
    is_label: bool,
    /// Whether its symbol has its own name, and not a generated one.
    keeps_name: bool,
}

impl<'text> Names<'text> {
    pub(super) fn len(&self) -> usize {
        self.uses.len()
    }

    /// Records a name that was written to `text` from `start` on.
    pub(super) fn record_use(&mut self, name: Token<'text>, role: Role, start: usize, text: &[u8]) {
        self.uses.push(Use { name, role, text: start as u32..text.len() as u32 });
    }

    /// Forgets the operands that were written past `length`.
    pub(super) fn truncate(&mut self, length: usize) {
        while self.uses.pop_if(|last| last.role == Role::Operand && last.text.end as usize > length).is_some()
        {
        }
    }

    /// Declares a function, whose header starts at this line of `text`.
    pub(super) fn enter_function(&mut self, name: Token<'text>, line: usize, text: &mut Vec<u8>) {
        self.function_count += 1;
        let (start, symbol) = (text.len(), name.to_bytes());
        if !symbol.is_empty() {
            text.extend_from_slice(b".type ");
            write_symbol_name(&symbol, text);
            text.extend_from_slice(b",@function\n");
            write_symbol_name(&symbol, text);
            text.extend_from_slice(format!(":\n{BLOCK_PREFIX}{}.:", self.function_count).as_bytes());
        }
        self.record_use(name, Role::Header(line as u32), start, text);
    }

    /// Gives each name in `text` its label, and keeps `origins` parallel to the lines. Returns the errors.
    pub(super) fn resolve(
        &self,
        text: &mut Vec<u8>,
        origins: &mut Vec<[u32; 2]>,
    ) -> impl Iterator<Item = Box<SyntaxError>> + use<'text> {
        let (mut edits, mut labels, mut dropped_lines, mut unknown) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut taken = self.collect_declared_functions();
        let first_number = usize::from(self.uses.first().is_some_and(Use::is_header));
        for (uses, number) in self.iter_functions().zip(first_number..) {
            let scope = Scope::new(number, uses, &mut taken);
            for Use { name: token, role, text: written } in uses {
                let (name, written) = (token.to_bytes(), written.start as usize..written.end as usize);
                let start = labels.len();
                match (*role, scope.blocks.get(&name)) {
                    (Role::Successor, None) => unknown.push(*token),
                    // The directives around the function's own label declare it. Whitespace or a line break
                    // follows.
                    (Role::Header(line), Some(Block { is_label: true, .. })) if !written.is_empty() => {
                        let (header, line) = (written.start..written.end + 1, line as usize);
                        dropped_lines.push((line..line + lines::count_breaks(&text[header.clone()]), 0..0));
                        edits.push((header, 0..0));
                    }
                    (Role::BareBlock | Role::Label | Role::Operand, Some(_)) => {
                        scope.write_label(&name, *role == Role::BareBlock, &mut labels);
                        edits.push((written, start..labels.len()));
                    }
                    _ => {}
                }
            }
        }
        apply_edits(text, &edits, &labels);
        apply_edits(origins, &dropped_lines, &[]);
        unknown
            .into_iter()
            .map(|name| name.create_error(format!("this function has no block `^{}`", name.to_text())))
    }

    fn iter_functions(&self) -> impl Iterator<Item = &[Use<'text>]> {
        self.uses.chunk_by(|_, next| !next.is_header())
    }

    /// The names of the functions that contain no label of their own name.
    fn collect_declared_functions(&self) -> FxHashSet<Name<'text>> {
        let declared = self.iter_functions().filter(|uses| uses[0].is_header()).filter_map(|uses| {
            let name = uses[0].name.to_bytes();
            let is_own_label = |other: &Use| other.role == Role::Label && other.name.to_bytes() == name;
            (!uses.iter().any(is_own_label)).then_some(name)
        });
        declared.collect()
    }
}

impl Use<'_> {
    fn is_header(&self) -> bool {
        matches!(self.role, Role::Header(_))
    }
}

impl<'text> Scope<'text> {
    /// The first block to need a name that is not `taken` keeps it.
    fn new(number: usize, uses: &[Use<'text>], taken: &mut FxHashSet<Name<'text>>) -> Scope<'text> {
        let mut blocks = FxHashMap::<Name, Block>::default();
        for definition in uses.iter().filter(|it| matches!(it.role, Role::BareBlock | Role::Label)) {
            blocks.entry(definition.name.to_bytes()).or_default().is_label |= definition.role == Role::Label;
        }
        for named in
            uses.iter().filter(|it| matches!(it.role, Role::Label | Role::Operand | Role::PseudoOperand))
        {
            let name = named.name.to_bytes();
            if let Some(block) = blocks.get_mut(&name) {
                block.keeps_name = block.keeps_name || is_numeric(&name) || taken.insert(name);
            }
        }
        Scope { number, blocks }
    }

    /// A block with no label of its own may contain a label of the same name, to which code then refers.
    fn write_label(&self, name: &[u8], is_bare_block: bool, out: &mut Vec<u8>) {
        let mut write_generated_label = |suffix: &[u8]| {
            write_symbol_name(
                &[format!("{BLOCK_PREFIX}{}.", self.number).as_bytes(), name, suffix].concat(),
                out,
            )
        };
        match self.blocks[name] {
            Block { is_label: true, .. } if is_bare_block => write_generated_label(b"."),
            _ if is_numeric(name) && !is_bare_block => out.extend_from_slice(name),
            Block { keeps_name: true, .. } => write_symbol_name(name, out),
            _ => write_generated_label(b""),
        }
    }
}

/// Each edit is a range of `items`, and the range of `new` that replaces it. They are in order.
fn apply_edits<T: Copy + Default>(items: &mut Vec<T>, edits: &[(Range<usize>, Range<usize>)], new: &[T]) {
    // With this much headroom, the write position never passes the read position.
    let headroom =
        edits.iter().rfold(0, |headroom, (old, new)| (headroom + new.len()).saturating_sub(old.len()));
    let (length, mut read, mut written) = (items.len(), 0, 0);
    items.splice(..0, std::iter::repeat_n(T::default(), headroom));
    for (old, label) in edits.iter().chain([&(length..length, 0..0)]) {
        items.copy_within(headroom + read..headroom + old.start, written);
        written += old.start - read;
        items[written..][..label.len()].copy_from_slice(&new[label.clone()]);
        (read, written) = (old.end, written + label.len());
    }
    items.truncate(written);
}

pub(super) fn is_numeric(name: &[u8]) -> bool {
    name.iter().all(u8::is_ascii_digit)
}
