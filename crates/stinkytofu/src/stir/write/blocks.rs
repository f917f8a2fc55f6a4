//! Collects the lines of one `st.func` into blocks, and names each block's successors.

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_ir::{BlockId, Flow, SymbolId};
use wavesmith_isa::Control;

use super::write_name;
use crate::stir::final_text::FinalText;

pub(super) const INDENT: &[u8] = b"    ";

pub(super) struct Body<'a> {
    final_text: &'a FinalText<'a>,
    /// `None` until a function's label is reached.
    name: Option<Vec<u8>>,
    /// The comments before the first block.
    heading: Vec<u8>,
    blocks: Vec<Block>,
    has_open_line: bool,
}

#[derive(Default)]
struct Block {
    /// Empty for the code after a branch, which is named last.
    name: Vec<u8>,
    symbol: Option<SymbolId>,
    is_label: bool,
    lines: Vec<u8>,
    /// The function and the position of its first and its last instruction.
    code: Option<[(usize, usize); 2]>,
}

impl<'a> Body<'a> {
    pub(super) fn new(final_text: &'a FinalText<'a>) -> Body<'a> {
        Body { final_text, name: None, heading: Vec::new(), blocks: Vec::new(), has_open_line: false }
    }

    /// For a function that no directive declares.
    pub(super) fn start_function(&mut self, name: &[u8], out: &mut Vec<u8>) {
        self.finish(out);
        self.name = Some(name.to_vec());
    }

    /// The directives before the first function's label belong to that function.
    pub(super) fn enter_function(&mut self, name: &[u8], out: &mut Vec<u8>) {
        if self.name.is_some() || self.blocks.iter().any(|block| block.code.is_some()) {
            self.finish(out);
        }
        self.name = Some(name.to_vec());
    }

    pub(super) fn start_block(&mut self, name: &[u8], symbol: Option<SymbolId>, is_label: bool) {
        self.blocks.push(Block { name: name.to_vec(), symbol, is_label, ..Block::default() });
    }

    /// Starts a block if the instruction follows a branch.
    pub(super) fn record_instruction(&mut self, location: Option<(usize, usize)>) {
        let Some(location) = location else { return };
        if self.blocks.last().is_none_or(|block| self.get_block_control(block) != Control::Continue) {
            self.blocks.push(Block::default());
        }
        if let Some(block) = self.blocks.last_mut() {
            block.code = Some([block.code.map_or(location, |code| code[0]), location]);
        }
    }

    fn get_block_control(&self, block: &Block) -> Control {
        let control = |[_, (function, position)]: [(usize, usize); 2]| {
            self.final_text.module.functions[function].code[position].opcode.control()
        };
        block.code.map_or(Control::Continue, control)
    }

    /// The open line, which is indented already.
    pub(super) fn get_open_line(&mut self) -> &mut Vec<u8> {
        if self.blocks.is_empty() {
            self.blocks.push(Block::default());
        }
        let lines = &mut self.blocks.last_mut().expect("a block was just made").lines;
        if !std::mem::replace(&mut self.has_open_line, true) {
            lines.extend_from_slice(INDENT);
        }
        lines
    }

    pub(super) fn end_line(&mut self, comment: &[u8]) {
        if self.blocks.is_empty() && !comment.is_empty() {
            self.heading.extend([comment, b"\n"].concat());
        } else if self.has_open_line || !comment.is_empty() {
            let separator: &[u8] = if self.has_open_line && !comment.is_empty() { b" " } else { b"" };
            self.get_open_line().extend([separator, comment, b"\n"].concat());
            self.has_open_line = false;
        }
    }

    pub(super) fn finish(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.heading);
        if self.blocks.is_empty() && self.name.is_none() {
            return;
        }
        out.extend_from_slice(b"st.func @");
        if let Some(name) = self.name.take() {
            write_name(&name, out);
        }
        out.extend_from_slice(b"() {\n");
        let is_unnamed: Vec<bool> = self.blocks.iter().map(|block| block.name.is_empty()).collect();
        self.name_blocks();
        let successors = self.compute_successors(&is_unnamed);
        for (block, successors) in self.blocks.iter().zip(successors) {
            out.extend(
                [
                    &b"  ^"[..],
                    &block.name,
                    if block.is_label { b": { label }\n" } else { b":\n" },
                    &block.lines,
                ]
                .concat(),
            );
            for (index, &successor) in successors.iter().enumerate() {
                out.extend(
                    [
                        if index == 0 { &b"    Successors: ^"[..] } else { b", ^" },
                        &self.blocks[successor].name,
                    ]
                    .concat(),
                );
            }
            out.extend((!successors.is_empty()).then_some(b'\n'));
        }
        out.extend_from_slice(b"}\n");
        self.blocks.clear();
    }

    /// The code after a branch is named after the block that it was cut from.
    fn name_blocks(&mut self) {
        let mut taken: FxHashSet<Vec<u8>> = self.blocks.iter().map(|block| block.name.clone()).collect();
        let (mut base, mut number) = (b"entry".to_vec(), 0);
        for block in &mut self.blocks {
            if !block.name.is_empty() {
                (base, number) = (block.name.clone(), 1);
                continue;
            }
            block.name =
                if number == 0 { base.clone() } else { [&base, format!("_{number}").as_bytes()].concat() };
            while !taken.insert(block.name.clone()) {
                block.name.extend_from_slice(b"_1");
            }
            number += 1;
        }
    }

    fn compute_successors(&self, is_unnamed: &[bool]) -> Vec<Vec<usize>> {
        let functions = &self.final_text.module.functions;
        let mut indices: Vec<usize> = self.blocks.iter().filter_map(|block| Some(block.code?[1].0)).collect();
        indices.dedup();
        let flows: FxHashMap<usize, Flow> =
            indices.iter().map(|&index| (index, Flow::new(&functions[index]))).collect();
        let printed = self.map_printed_blocks(&indices);
        let successors_of = |(index, block): (usize, &Block)| {
            let next = Some(index + 1).filter(|&next| next < self.blocks.len());
            let (Some([_, (function, position)]), control) = (block.code, self.get_block_control(block))
            else {
                return Vec::from_iter(next);
            };
            let own = functions[function].block_at(position);
            let falls = matches!(
                control,
                Control::Continue | Control::ConditionalBranch | Control::Call | Control::IndirectCall
            );
            let is_jump = !falls || control == Control::ConditionalBranch;
            let known = flows[&function]
                .successors(own)
                .iter()
                .skip(usize::from(falls && own.index() + 1 < functions[function].blocks.len()));
            let mut successors: Vec<usize> = known
                .filter(|_| is_jump)
                .filter_map(|&target| printed.get(&(function, target)).copied())
                .collect();
            if let Some(next) = next.filter(|next| falls && !successors.contains(next)) {
                successors.insert(if is_unnamed[next] { successors.len() } else { 0 }, next);
            }
            successors
        };
        self.blocks.iter().enumerate().map(successors_of).collect()
    }

    /// Where each block of these functions starts: at its label, or else at its first instruction.
    fn map_printed_blocks(&self, indices: &[usize]) -> FxHashMap<(usize, BlockId), usize> {
        let functions = &self.final_text.module.functions;
        let (mut printed, mut by_symbol) = (FxHashMap::default(), FxHashMap::default());
        for (index, block) in self.blocks.iter().enumerate() {
            by_symbol.extend(block.symbol.map(|symbol| (symbol, index)));
            printed.extend(block.code.map(|[(function, position), _]| {
                ((function, functions[function].block_at(position)), index)
            }));
        }
        for &function in indices {
            for label in functions[function].labels.iter().rev() {
                printed.extend(
                    label.symbol.and_then(|symbol| Some(((function, label.block), *by_symbol.get(&symbol)?))),
                );
            }
        }
        printed
    }
}
