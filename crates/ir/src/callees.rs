//! Which registers a function's calls can touch, where they all go to functions of the module.

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_isa::{Operand, Traits, Unit};

use crate::{
    Binding, BlockId, Exit, Flow, Function, FunctionKind, Inst, Module, Place, Reference, Relocation,
    SymbolId, UnitSet,
};

impl Module {
    /// Fills in [`VirtualNames::callees`](crate::VirtualNames::callees).
    pub fn link_callees(&mut self) {
        let callers: Vec<usize> = (0..self.functions.len())
            .filter(|&index| self.functions[index].has_virtual_registers())
            .collect();
        if callers.is_empty() {
            return;
        }
        let callable =
            self.functions.iter().enumerate().filter(|(_, function)| function.kind == FunctionKind::Callable);
        let by_name = callable.map(|(index, function)| (&*function.name, index)).collect();
        let mut linker = Linker { module: self, by_name, calls: FxHashMap::default() };
        let touched: Vec<Option<UnitSet>> =
            callers.iter().map(|&caller| linker.touched_by_calls(caller)).collect();
        for (caller, touched) in callers.into_iter().zip(touched) {
            self.functions[caller].virtual_names.callees = touched.map(Box::new);
        }
        self.reserve_registers();
    }
}

struct Linker<'a> {
    module: &'a Module,
    by_name: FxHashMap<&'a str, usize>,
    /// By function, once it has been looked at.
    calls: FxHashMap<usize, Option<Calls>>,
}

/// Of one function.
#[derive(Default)]
struct Calls {
    targets: Vec<SymbolId>,
    /// The fixed registers in which an address outlasts a call.
    kept_addresses: UnitSet,
    named: UnitSet,
}

impl Linker<'_> {
    fn touched_by_calls(&mut self, caller: usize) -> Option<UnitSet> {
        // A callee that names one of these may leave another address there.
        let mut kept_addresses = UnitSet::default();
        let (mut touched, mut waiting, mut seen) = (UnitSet::default(), vec![caller], FxHashSet::default());
        while let Some(index) = waiting.pop() {
            let function = &self.module.functions[index];
            let calls = self.calls.entry(index).or_insert_with(|| Calls::of(function)).as_ref()?;
            if seen.contains(&index) {
                touched.union_with(&calls.named);
            }
            kept_addresses.union_with(&calls.kept_addresses);
            for &target in &calls.targets {
                // The linker may replace a weak function.
                if self.module.symbols[target].binding == Some(Binding::Weak) {
                    return None;
                }
                let &callee = self.by_name.get(self.module.symbol_name(target))?;
                waiting.extend(seen.insert(callee).then_some(callee));
            }
        }
        // Where a callee's virtual registers will go is not known yet.
        let are_allocated = seen.iter().all(|&callee| !self.module.functions[callee].has_virtual_registers());
        (are_allocated && touched.count_shared(&kept_addresses) == 0).then_some(touched)
    }
}

impl Calls {
    /// `None` if it may go anywhere, or touch any register.
    fn of(function: &Function) -> Option<Calls> {
        if function.opaque.is_some() || function.code.iter().any(|inst| inst.is(Traits::OPAQUE)) {
            return None;
        }
        let flow = Flow::new(function);
        let mut calls = Calls { named: function.fixed_registers(), ..Calls::default() };
        // Each is a word of an address, as it is after so many instructions of a block.
        let mut pending_uses: Vec<(BlockId, usize, Unit)> = Vec::new();
        for block in function.block_ids() {
            match (flow.exit(block), function.block_code(block)) {
                (Exit::Local | Exit::End, _) => {}
                (Exit::Leaves, _) if function.returns(block) => {}
                (Exit::Call | Exit::Leaves, [.., last]) if function.reference(last).is_some() => {
                    calls.targets.push(symbol_in(function, last)?)
                }
                (Exit::Call | Exit::Leaves, [earlier @ .., last]) => {
                    let (_, address) = last.registers().last()?;
                    pending_uses.extend(address.units().iter().map(|unit| (block, earlier.len(), unit)));
                }
                _ => return None,
            }
        }
        let mut seen = FxHashSet::default();
        while let Some((block, end, unit)) = pending_uses.pop() {
            let code = &function.block_code(block)[..end];
            match code
                .iter()
                .rposition(|inst| writes(function, inst, unit))
                .map(|index| (index, &code[index]))
            {
                Some((index, inst)) if inst.is_plain_move() && function.reference(inst).is_none() => {
                    let [Operand::Reg(to), Operand::Reg(from), ..] = inst.operands else { return None };
                    pending_uses.push((
                        block,
                        index,
                        Unit(from.units().first.0 + (unit.0 - to.units().first.0)),
                    ));
                }
                Some((_, inst)) => calls.targets.push(symbol_in(function, inst)?),
                None if block.index() == 0 || flow.predecessors(block).is_empty() => return None,
                None => {
                    for &from in flow.predecessors(block).iter().filter(|&&from| seen.insert((from, unit))) {
                        if flow.exit(from) == Exit::Call && !unit.is_virtual() {
                            calls.kept_addresses.insert(unit.alone());
                        }
                        pending_uses.push((from, function.block_code(from).len(), unit));
                    }
                }
            }
        }
        Some(calls)
    }
}

fn writes(function: &Function, inst: &Inst, unit: Unit) -> bool {
    let mut writes = false;
    inst.for_each_access(function.target, |access| {
        writes |= access.mode.writes() && access.units.overlaps(unit.alone())
    });
    writes
}

/// The symbol whose own address an instruction takes. An entry in the global offset table may lead to another module.
fn symbol_in(function: &Function, inst: &Inst) -> Option<SymbolId> {
    use Relocation::{GotPcRel, GotPcRel32Hi, GotPcRel32Lo};
    match *function.reference(inst)? {
        Reference::Address { relocation: GotPcRel | GotPcRel32Lo | GotPcRel32Hi, .. } => None,
        reference => match reference.place()? {
            Place::Symbol(symbol) => Some(symbol),
            Place::Label(_) => None,
        },
    }
}
