//! Widens the stores that the target's `cu-stores` setting does not allow at the scope of one compute unit.

use wavesmith_ir::Function;
use wavesmith_isa::Scope;

/// Pinned regions too: the setting is a promise about the whole kernel, and nothing moves.
pub fn widen_stores(function: &mut Function) {
    let target = function.target;
    for inst in function.code.iter_mut().filter(|inst| inst.needs_wider_scope(target)) {
        let is_widened = inst.set_scope(Scope::ShaderEngine);
        debug_assert!(is_widened, "every store of a target with the setting has a scope");
    }
}
