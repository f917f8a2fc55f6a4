//! Instruction selection: instantiates the target's selection patterns, and legalizes their operands.

use smallvec::SmallVec;
use wavesmith_isa::{Features, SelectionPattern, Slot, SlotKind, ValueType};

use super::{Class, Dword, Dwords, Emitter};

/// The scalar or vector variant of a pattern, with legalized inputs.
struct Selection {
    pattern: &'static SelectionPattern,
    class: Class,
    inputs: Dwords,
}

impl Emitter {
    /// Emits a pure pattern and returns its result. `inputs` has two dwords for each pair.
    ///
    /// # Panics
    /// If the target has no such pattern.
    pub fn emit_pure(&mut self, name: &str, inputs: &[Dword]) -> Dwords {
        let pattern = self.get_pattern(name);
        self.emit_pure_in_class(self.select_class(pattern, inputs), pattern, inputs)
    }

    /// As [`Emitter::emit_pure`], for a result of one dword.
    pub fn emit_pure_dword(&mut self, name: &str, inputs: &[Dword]) -> Dword {
        self.emit_pure(name, inputs)[0]
    }

    /// Emits a pattern with side effects at the current position.
    pub fn emit_effect(&mut self, name: &str, inputs: &[Dword]) -> Dwords {
        self.emit_effect_with_label(name, inputs, "")
    }

    pub fn has_pattern(&self, name: &str) -> bool {
        self.target.get_selection_pattern(name).is_some()
    }

    /// A parallel copy of `values` to `destinations`. The value for a scalar destination must be uniform.
    pub fn emit_parallel_copy(&mut self, destinations: &[Dword], values: &[Dword]) {
        let overwritten: rustc_hash::FxHashSet<Dword> = destinations.iter().copied().collect();
        let mut moves = Vec::new();
        for (&destination, &value) in destinations.iter().zip(values).filter(|(to, from)| to != from) {
            let mut value = self.convert_to_number(value);
            if overwritten.contains(&value) {
                value = self.copy_to_new_registers(&[value], self.get_class(value), self.get_loop_depth())[0];
            }
            moves.push((destination, value));
        }
        for (destination, value) in moves {
            self.emit_copy(destination, value, self.get_loop_depth());
        }
    }

    /// References a fixed register that is only live through the function, so that the allocator does not reuse it.
    pub fn reserve_register(&mut self, register: Dword) {
        self.emit_copy(register, register, self.get_loop_depth());
    }

    pub(super) fn emit_effect_with_label(&mut self, name: &str, inputs: &[Dword], label: &str) -> Dwords {
        let pattern = self.get_pattern(name);
        let selection = self.legalize_inputs(self.select_class(pattern, inputs), pattern, inputs);
        let result = self.create_slot_registers(pattern.result, selection.class, self.get_loop_depth());
        self.emit_selection(self.get_loop_depth(), selection, &result, label, None);
        result
    }

    /// `dwords` as a register tuple of `class`.
    pub(super) fn build_tuple(&mut self, dwords: &[Dword], class: Class) -> Dwords {
        let dwords: Dwords = dwords.iter().map(|&dword| self.convert_to_number(dword)).collect();
        if self.is_tuple(&dwords, class) {
            return dwords;
        }
        self.get_or_emit(("tuple", class, dwords.clone()), |this| {
            this.copy_to_new_registers(&dwords, class, this.get_definition_depth(&dwords))
        })
    }

    /// `dwords` in new registers, which nothing else uses.
    pub(super) fn copy_to_new_registers(&mut self, dwords: &[Dword], class: Class, depth: usize) -> Dwords {
        let copy = self.create_registers_at(depth, class, dwords.len());
        for (&destination, &value) in copy.iter().zip(dwords) {
            self.emit_copy(destination, value, depth);
        }
        copy
    }

    pub(super) fn emit_copy(&mut self, destination: Dword, value: Dword, depth: usize) {
        let inputs = Dwords::from([self.convert_to_number(value)]);
        let selection =
            Selection { pattern: self.get_pattern("move"), class: self.get_class(destination), inputs };
        self.emit_selection(depth, selection, &[destination], "", Some(destination));
    }

    fn get_pattern(&self, name: &str) -> &'static SelectionPattern {
        self.target
            .get_selection_pattern(name)
            .unwrap_or_else(|| panic!("{} has no selection pattern `{name}`", self.target.arch.name()))
    }

    fn select_class(&self, pattern: &SelectionPattern, inputs: &[Dword]) -> Class {
        let is_uniform = !inputs.iter().any(|&dword| self.is_divergent(dword));
        if is_uniform && pattern.scalar.is_some() { Class::Scalar } else { Class::Vector }
    }

    fn emit_pure_in_class(
        &mut self,
        class: Class,
        pattern: &'static SelectionPattern,
        inputs: &[Dword],
    ) -> Dwords {
        self.get_or_emit((&pattern.name, class, Dwords::from(inputs)), |this| {
            let depth = this.get_definition_depth(inputs);
            let selection = this.legalize_inputs(class, pattern, inputs);
            let result = this.create_slot_registers(pattern.result, class, depth);
            this.emit_selection(depth, selection, &result, "", result.first().copied());
            result
        })
    }

    pub(super) fn get_or_emit(
        &mut self,
        key: (&'static str, Class, Dwords),
        make: impl FnOnce(&mut Self) -> Dwords,
    ) -> Dwords {
        if let Some(known) = self.value_numbers.get(&key) {
            return known.clone();
        }
        let made = make(self);
        self.value_numbers.insert(key, made.clone());
        made
    }

    /// The constant bus limit: a scalar instruction may read one literal, and a vector instruction one literal,
    /// SGPR or mask. Further inputs are copied to registers first.
    fn legalize_inputs(
        &mut self,
        class: Class,
        pattern: &'static SelectionPattern,
        mut dwords: &[Dword],
    ) -> Selection {
        let has_mask =
            class == Class::Vector && pattern.inputs.iter().any(|slot| slot.kind == SlotKind::Truth);
        let mut is_bus_free = !has_mask;
        let mut inputs = Dwords::new();
        for slot in &pattern.inputs {
            let value = dwords.split_off(..get_dword_count(*slot)).expect("a word for each input");
            let value: Dwords = match slot.kind {
                SlotKind::Number => Dwords::from(value),
                SlotKind::Truth if class == Class::Vector => Dwords::from([self.convert_to_mask(value[0])]),
                SlotKind::Vgpr if class == Class::Vector && !is_inline(value) => {
                    self.build_tuple(value, class)
                }
                _ => self.legalize_source(value, class, &mut is_bus_free),
            };
            inputs.extend(value);
        }
        Selection { pattern, class, inputs }
    }

    fn legalize_source(&mut self, value: &[Dword], class: Class, is_bus_free: &mut bool) -> Dwords {
        let is_literal = matches!(value, [Dword::Constant(_)]);
        let is_uniform = !value.iter().any(|&dword| self.is_divergent(dword));
        let is_limited = if class == Class::Scalar { is_literal } else { is_uniform };
        if is_inline(value) {
            Dwords::from(value)
        } else if !is_limited || !std::mem::take(is_bus_free) {
            self.build_tuple(value, class)
        } else if is_literal && (class == Class::Scalar || self.target.arch.has(Features::VOP3_LITERAL)) {
            Dwords::from(value)
        } else {
            self.build_tuple(value, Class::Scalar)
        }
    }

    fn convert_to_mask(&mut self, condition: Dword) -> Dword {
        match self.get_class(condition) {
            Class::Mask => condition,
            _ => self.emit_pure_in_class(
                Class::Vector,
                self.get_pattern("unsigned.ne"),
                &[Dword::ZERO, condition],
            )[0],
        }
    }

    fn convert_to_number(&mut self, dword: Dword) -> Dword {
        match self.get_class(dword) {
            Class::Mask => self.emit_pure_dword("select", &[dword, Dword::Constant(1), Dword::ZERO]),
            _ => dword,
        }
    }

    fn create_slot_registers(&mut self, slot: Option<Slot>, class: Class, depth: usize) -> Dwords {
        let Some(slot) = slot else { return Dwords::new() };
        let class = match slot.kind {
            SlotKind::Vgpr => Class::Vector,
            SlotKind::Sgpr => Class::Scalar,
            SlotKind::Truth if class == Class::Vector => Class::Mask,
            _ => class,
        };
        self.create_registers_at(depth, class, get_dword_count(slot))
    }

    fn emit_selection(
        &mut self,
        depth: usize,
        selection: Selection,
        result: &[Dword],
        label: &str,
        computes: Option<Dword>,
    ) {
        let Selection { pattern, class, inputs } = selection;
        let temporaries: Vec<Dwords> = pattern
            .temporaries
            .iter()
            .map(|&slot| self.create_slot_registers(Some(slot), class, 0))
            .collect();
        let (mut operands, mut rest) = (SmallVec::<(&str, &[Dword]), 8>::new(), &inputs[..]);
        for &slot in &pattern.inputs {
            operands.push((slot.name, rest.split_off(..get_dword_count(slot)).unwrap_or_default()));
        }
        operands.extend(pattern.result.map(|slot| (slot.name, result)));
        operands.extend(
            pattern.temporaries.iter().zip(&temporaries).map(|(slot, dwords)| (slot.name, &dwords[..])),
        );
        let templates = if class == Class::Scalar { &pattern.scalar } else { &pattern.vector };
        let templates =
            templates.as_ref().unwrap_or_else(|| panic!("`{}` requires uniform inputs", pattern.name));
        self.push_statement(depth, Dwords::from(&inputs[..]), computes, templates, |this, template, out| {
            // Between braces, a template has the names of operands.
            for (index, fragment) in template.split(['{', '}']).enumerate() {
                match fragment {
                    _ if index % 2 == 0 => out.push_str(fragment),
                    "label" => out.push_str(label),
                    name => {
                        let operand = operands.iter().find(|(known, _)| *known == name);
                        this.write_operand(operand.expect("a declared operand").1, out)?;
                    }
                }
            }
            Ok(())
        });
    }
}

fn get_dword_count(slot: Slot) -> usize {
    if slot.kind == SlotKind::Pair { 2 } else { 1 }
}

/// Whether it is an inline constant that its low dword represents.
fn is_inline(value: &[Dword]) -> bool {
    match *value {
        [Dword::Constant(dword)] => ValueType::I32.inline(dword.into()).is_some(),
        [Dword::Constant(0..=64), Dword::Constant(0)] => true,
        _ => false,
    }
}
