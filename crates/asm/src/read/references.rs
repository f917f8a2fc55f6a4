//! Turns symbolic operands and numeric branch distances into references, which survive changes to the code.

use rustc_hash::FxHashSet;
use wavesmith_ir::{
    BinaryOp, Content, Definition, Evaluator, Expr, ExprId, Inst, Linear, Place, Reference, Relocation,
    Section, SectionId, SymbolId, Symbols, Value,
};
use wavesmith_isa::{Operand, Traits};

use super::code_buffer::Marker;
use super::distances::find_numeric_target;
use super::functions::FunctionBuilder;
use super::{Reader, data};

/// The maximum number of operators and symbols in an operand that stays an expression.
const MAX_OPERAND_TERMS: usize = 1000;

/// How each label is used by code and by data that is loaded.
pub(super) struct LabelUses(Vec<LabelUse>);

#[derive(Clone, Copy, Default)]
struct LabelUse {
    is_named: bool,
    is_branched_to: bool,
    escapes: bool,
}

impl LabelUses {
    pub(super) fn new(symbols: &Symbols, sections: &[Section]) -> LabelUses {
        let mut uses = LabelUses(vec![LabelUse::default(); symbols.iter().len()]);
        let fragments =
            sections.iter().filter(|section| section.is_allocated()).flat_map(|section| &section.pieces);
        let mut seen = FxHashSet::default();
        let mut pending: Vec<Value> = fragments
            .filter_map(|fragment| {
                if let Content::Value(value) = fragment.content { Some(Value::Symbolic(value)) } else { None }
            })
            .collect();
        // Another object can jump to a label through a global alias of it.
        pending.extend(symbols.iter().filter_map(|(_, symbol)| match symbol.definition {
            Definition::Variable { first, .. } if !symbol.is_local() => Some(first),
            _ => None,
        }));
        while let Some(value) = pending.pop() {
            if let Value::Symbolic(expression) = value
                && seen.insert(expression)
            {
                symbols
                    .expand(expression, &mut pending)
                    .into_iter()
                    .for_each(|symbol| uses.mark_escaping(symbol));
            }
        }
        uses
    }

    fn mark_escaping(&mut self, symbol: SymbolId) {
        self.0[symbol.index()].is_named = true;
        self.0[symbol.index()].escapes = true;
    }

    pub(super) fn is_named(&self, symbol: SymbolId) -> bool {
        self.0[symbol.index()].is_named
    }

    pub(super) fn is_branched_to(&self, symbol: SymbolId) -> bool {
        self.0[symbol.index()].is_branched_to
    }

    pub(super) fn escapes(&self, symbol: SymbolId) -> bool {
        self.0[symbol.index()].escapes
    }
}

/// The operand that the parser left symbolic, by its index.
fn find_symbolic_operand(inst: &Inst) -> Option<(usize, ExprId)> {
    let index = inst
        .operands
        .iter()
        .position(|operand| matches!(operand, Operand::Reference | Operand::Reference64))?;
    Some((index, ExprId(inst.literal() as u32)))
}

impl Reader<'_> {
    /// The offset that the instruction at `offset` jumps to, if that is in `section`.
    pub(super) fn find_jump_target(&self, inst: &Inst, section: SectionId, offset: u32) -> Option<i64> {
        let Some((_, expression)) = find_symbolic_operand(inst) else {
            return Some(find_numeric_target(inst, offset)?.1);
        };
        let linear = self
            .create_layout_evaluator()
            .linear(Value::Symbolic(expression))
            .ok()
            .filter(|_| inst.has_branch_target())?;
        let (label_section, label) = self.environment.symbols[linear.plus?].place()?;
        (label_section == section).then_some(linear.constant.saturating_add(label.into()))
    }

    /// Labels of the function stay [`Place::Symbol`] until its blocks are built.
    pub(super) fn resolve_references(&mut self, builder: &mut FunctionBuilder, uses: &mut LabelUses) {
        let own: FxHashSet<SymbolId> = builder.buffer.markers.iter().filter_map(Marker::as_label).collect();
        let mut program_counters = Vec::new();
        for position in 0..builder.buffer.code.len() {
            let inst = &builder.buffer.code[position];
            if let Some((operand, expression)) = find_symbolic_operand(inst) {
                if let Some(source) = inst.origin.source()
                    && let Err(message) =
                        self.resolve_symbolic(builder, position, operand, expression, &own, uses)
                {
                    self.report_on(source, message);
                }
            } else if let Some((operand, target)) =
                find_numeric_target(inst, builder.buffer.offsets[position])
            {
                self.symbolize_jump(builder, position, operand, target);
            } else if inst.is(Traits::GET_PC) {
                program_counters.push(position);
            }
        }
        for position in program_counters {
            self.symbolize_pc_sum(builder, position);
        }
    }

    fn resolve_symbolic(
        &mut self,
        builder: &mut FunctionBuilder,
        position: usize,
        operand: usize,
        expression: ExprId,
        own: &FxHashSet<SymbolId>,
        uses: &mut LabelUses,
    ) -> Result<(), String> {
        let (inst, offset) = (builder.buffer.code[position], builder.buffer.offsets[position]);
        let named = self.environment.symbols.named_by(expression, MAX_OPERAND_TERMS);
        let linear = self.create_evaluator().linear(Value::Symbolic(expression));
        if let Some(value) = linear.ok().and_then(Linear::as_constant).filter(|_| !inst.has_branch_target()) {
            return self.convert_to_literal(builder, position, operand, value);
        }
        let named = named.ok_or_else(|| {
            format!("an operand that depends on addresses has at most {MAX_OPERAND_TERMS} terms")
        })?;
        named.iter().try_for_each(|&symbol| self.check_defined(symbol))?;
        self.create_layout_evaluator().linear(Value::Symbolic(expression))?;
        let reference = if inst.has_branch_target() {
            let label = self.get_branch_label(linear?)?;
            let is_bare_label =
                linear?.constant == 0 && self.environment.symbols[label].source() != inst.origin.source();
            let target = self.find_jump_target(&inst, builder.section, offset).filter(|_| !is_bare_label);
            if target.is_some_and(|target| self.symbolize_jump(builder, position, operand, target)) {
                return Ok(());
            }
            uses.0[label.index()].is_branched_to = true;
            Reference::Address {
                place: Place::Symbol(label),
                base: None,
                addend: linear?.constant,
                relocation: Relocation::None,
            }
        } else {
            self.classify_reference(expression, inst.operands[operand] == Operand::Reference)
                .unwrap_or(Reference::Expression(expression))
        };
        for symbol in named {
            uses.0[symbol.index()].is_named = true;
            if !own.contains(&symbol) || matches!(reference, Reference::Expression(_)) {
                uses.mark_escaping(symbol);
            }
        }
        builder.add_reference(position, reference);
        Ok(())
    }

    pub(super) fn create_evaluator(&self) -> Evaluator<'_> {
        Evaluator::new(&self.environment.symbols, self.environment.target.arch)
    }

    fn get_branch_label(&self, linear: Linear) -> Result<SymbolId, String> {
        let Linear { plus: Some(label), minus: None, relocation: Relocation::None, .. } = linear else {
            return Err("a branch requires a label, or a distance that is known at this statement".to_owned());
        };
        let symbol = &self.environment.symbols[label];
        let undefined =
            || format!("the label `{}` is never defined", symbol.name().unwrap_or_default().escape_ascii());
        symbol.place().map(|_| label).ok_or_else(undefined)
    }

    /// For a name that was assigned its number only later. The instruction has a literal's size by now.
    fn convert_to_literal(
        &mut self,
        builder: &mut FunctionBuilder,
        position: usize,
        operand: usize,
        value: i64,
    ) -> Result<(), String> {
        let inst = &mut builder.buffer.code[position];
        let is_wide = inst.operands[operand] == Operand::Reference64;
        for operand in inst
            .operands
            .iter_mut()
            .filter(|operand| matches!(operand, Operand::Reference | Operand::Reference64))
        {
            *operand = if is_wide { Operand::Literal64 } else { Operand::Literal };
        }
        inst.set_literal(if is_wide { value as u64 } else { (value as u32).into() });
        self.refresh_fingerprint(&builder.buffer.code[position], &builder.function);
        if is_wide || data::fits_in_bytes(value, 4) { Ok(()) } else { Err(data::format_overflow(4)) }
    }

    /// Recognizes addresses, distances, and the two halves of a long branch's distance.
    fn classify_reference(&self, expression: ExprId, is_narrow: bool) -> Option<Reference> {
        let symbols = &self.environment.symbols;
        let (value, is_part, is_high) = match symbols[expression] {
            Expr::Binary(BinaryOp::And, value, Value::Absolute(0xffff_ffff)) if is_narrow => {
                (value, true, false)
            }
            Expr::Binary(BinaryOp::ShiftRight, value, Value::Absolute(32)) if is_narrow => {
                (value, true, true)
            }
            _ => (Value::Symbolic(expression), false, false),
        };
        let Linear { plus, minus, constant: addend, relocation } =
            self.create_evaluator().linear(value).ok()?;
        let (target, base) = (Place::Symbol(plus?), minus.map(Place::Symbol));
        match base {
            Some(base) if is_high => Some(Reference::HighWord { place: target, base, addend }),
            None if is_part || relocation == Relocation::None && !is_measured_from_itself(symbols, value) => {
                None
            }
            _ => Some(Reference::Address { place: target, base, addend, relocation }),
        }
    }

    /// Other undefined symbols are left to the linker.
    pub(super) fn check_defined(&self, symbol: SymbolId) -> Result<(), String> {
        let symbol = &self.environment.symbols[symbol];
        match symbol.name() {
            _ if symbol.definition != Definition::Undefined || !symbol.is_temporary() => Ok(()),
            Some(name) => Err(format!("the label `{}` is never defined", name.escape_ascii())),
            None => Err("no following numeric label has this number".to_owned()),
        }
    }
}

/// LLVM measures an address in a literal from the literal itself, unless a subtraction hides it.
fn is_measured_from_itself(symbols: &Symbols, value: Value) -> bool {
    let Value::Symbolic(expression) = value else { return false };
    match symbols[expression] {
        Expr::Symbol(..) => true,
        Expr::Binary(BinaryOp::Subtract, ..) | Expr::Call(..) => false,
        Expr::Binary(_, left, right) => {
            is_measured_from_itself(symbols, left) || is_measured_from_itself(symbols, right)
        }
        Expr::Unary(_, operand) => is_measured_from_itself(symbols, operand),
    }
}
