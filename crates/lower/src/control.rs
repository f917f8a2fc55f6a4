//! Uniform loops, divergent loops and waterfall loops.

use super::{Class, Dword, Dwords, Emitter};

/// A loop whose body is being emitted.
pub struct Loop {
    /// Each variable's value in the current iteration.
    pub variables: Vec<Dword>,
    header_label: String,
    exit_label: String,
    /// The lanes that reached a divergent loop.
    saved_lanes: Option<Dword>,
}

impl Emitter {
    /// Opens a loop that is entered if `enter` is true. `initial` has each variable's initial value and whether it
    /// may become divergent. `is_divergent` must be set if the loop condition may be divergent.
    pub fn begin_loop(&mut self, enter: Dword, is_divergent: bool, initial: &[(Dword, bool)]) -> Loop {
        let mut variables = Vec::new();
        for &(value, is_varying) in initial {
            let class = if is_varying || self.is_divergent(value) { Class::Vector } else { Class::Scalar };
            let variable = self.create_registers_at(self.get_loop_depth() + 1, class, 1)[0];
            self.emit_copy(variable, value, self.get_loop_depth());
            variables.push(variable);
        }
        self.loop_scopes.push(Vec::new());
        let (top, end) = (self.create_label(), self.create_label());
        let saved_lanes = is_divergent.then(|| self.emit_effect("lanes.save", &[])[0]);
        if is_divergent && enter != Dword::Constant(1) {
            self.emit_effect("lanes.keep", &[enter]);
            self.emit_effect_with_label("jump.unless_lanes", &[], &end);
        } else if enter != Dword::Constant(1) {
            self.emit_effect_with_label("jump.unless", &[enter], &end);
        }
        self.bind_label(&top);
        Loop { variables, header_label: top, exit_label: end, saved_lanes }
    }

    /// Assigns `next` to the variables, repeats while `again` is true, and returns their exit values. `again` must
    /// not be a variable of the loop.
    pub fn end_loop(&mut self, open: Loop, next: &[Dword], again: Dword) -> Vec<Dword> {
        self.emit_parallel_copy(&open.variables, next);
        if open.saved_lanes.is_some() {
            self.emit_effect("lanes.keep", &[again]);
            self.emit_effect_with_label("jump.if_lanes", &[], &open.header_label);
        } else {
            self.emit_effect_with_label("jump.if", &[again], &open.header_label);
        }
        self.bind_label(&open.exit_label);
        if let Some(saved) = open.saved_lanes {
            self.emit_effect("lanes.restore", &[saved]);
        }
        self.close_loop_scope();
        open.variables.iter().map(|&variable| self.get_exit_value(variable)).collect()
    }

    /// Runs `body` with each of `tuples` in SGPRs. If any is divergent, emits a waterfall loop, which runs once for
    /// each set of lanes with equal values.
    pub(super) fn with_uniform(&mut self, tuples: &[&[Dword]], body: impl FnOnce(&mut Emitter, &[Dwords])) {
        let differs = |this: &Emitter, tuple: &[Dword]| tuple.iter().any(|&dword| this.is_divergent(dword));
        if !tuples.iter().any(|tuple| differs(self, tuple)) {
            let uniform: Vec<Dwords> =
                tuples.iter().map(|tuple| self.build_tuple(tuple, Class::Scalar)).collect();
            return body(self, &uniform);
        }
        self.loop_scopes.push(Vec::new());
        let [saved, waiting] = [(); 2].map(|()| self.emit_effect("lanes.save", &[])[0]);
        let top = self.create_label();
        self.bind_label(&top);
        let mut matches = Vec::new();
        let mut uniform = Vec::new();
        for tuple in tuples {
            let mut chosen = Dwords::from(*tuple);
            for dword in chosen.iter_mut() {
                if self.is_divergent(*dword) {
                    let first = self.emit_effect("lanes.first", &[*dword])[0];
                    matches.push(self.emit_pure_dword("unsigned.eq", &[first, *dword]));
                    *dword = first;
                }
            }
            uniform.push(self.build_tuple(&chosen, Class::Scalar));
        }
        for is_match in matches {
            self.emit_effect("lanes.keep", &[is_match]);
        }
        body(self, &uniform);
        self.emit_effect("lanes.next", &[waiting]);
        self.emit_effect_with_label("jump.if_lanes", &[], &top);
        self.emit_effect("lanes.restore", &[saved]);
        self.close_loop_scope();
    }

    fn close_loop_scope(&mut self) {
        let inner = self.loop_scopes.pop().expect("a loop is open");
        self.loop_scopes.last_mut().expect("the outermost level stays").extend(inner);
    }
}
