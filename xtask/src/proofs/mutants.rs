//! Edits of a function: mutants, which mostly change what it does, and variants, which never do.

use fastrand::Rng;
use wavesmith_check::Prepared;
use wavesmith_ir::{Exit, Function, Inst};
use wavesmith_isa::{
    Banks, Control, Counters, HwField, Instruction, MemoryKind, Modifier, Opcode, Operand, Reg, RegFile,
    Scope, Spaces, SyncKind, Traits, Unit, ValueType,
};

/// Edits the code at a position, if it can be applied there.
type Mutation = fn(&mut Site) -> Option<()>;

pub(super) const DROPPED_WAIT: &str = "dropped wait";

pub(super) const MUTATIONS: &[(&str, Mutation)] = &[
    ("swapped dependent instructions", swap_dependent),
    ("another register", change_register),
    ("another offset", change_offset),
    ("another scope", change_scope),
    ("opposite branch sense", flip_branch),
    ("deleted store", |site| site.has_kind(site.position, MemoryKind::Store).then(|| site.delete())),
    ("deleted instruction", |site| site.is_work(site.position).then(|| site.delete())),
    ("moved across an EXEC write", cross_exec_write),
    ("access moved across a barrier", cross_barrier),
    ("LDS load moved above a store", hoist_lds_load),
    (DROPPED_WAIT, drop_wait),
];

pub(super) struct Site<'a> {
    original: &'a Prepared<'a>,
    position: usize,
    random: &'a mut Rng,
    mutant: Option<Function>,
}

/// `original` has true VGPR numbers and no bank switches.
pub(super) fn mutate(
    original: &Prepared,
    mutation: Mutation,
    position: usize,
    random: &mut Rng,
) -> Option<Function> {
    let mut site = Site { original, position, random, mutant: None };
    mutation(&mut site)?;
    site.mutant
}

impl Site<'_> {
    fn inst(&self) -> Inst {
        self.original.code[self.position]
    }

    fn code_mut(&mut self) -> &mut [Inst] {
        &mut self.mutant.get_or_insert_with(|| self.original.function.clone()).code
    }

    fn replace(&mut self, instruction: Instruction) {
        let position = self.position;
        self.code_mut()[position].instruction = instruction;
    }

    fn delete(&mut self) {
        self.replace(Instruction::scalar_nop(self.original.function.target.arch, 1));
    }

    fn is_work(&self, position: usize) -> bool {
        let opcode = self.original.code[position].opcode;
        opcode.sync_kind().is_none() && opcode.control() == Control::Continue
    }

    fn has_kind(&self, position: usize, kind: MemoryKind) -> bool {
        self.original.code[position].memory().is_some_and(|memory| memory.kind == kind)
    }

    /// Moves the instruction above the nearest earlier one of its block that `is_selected` accepts.
    fn move_above(&mut self, is_selected: impl Fn(&Site, usize) -> bool) -> Option<()> {
        let (position, blocks) = (self.position, &self.original.function.blocks);
        let start = blocks[blocks.partition_point(|block| block.end as usize <= position)].start as usize;
        let earlier = (start..position)
            .rev()
            .take(40)
            .find(|&earlier| self.is_work(earlier) && is_selected(self, earlier))?;
        self.is_work(position).then(|| self.code_mut()[earlier..=position].rotate_right(1))
    }
}

fn swap_dependent(site: &mut Site) -> Option<()> {
    site.move_above(|site, earlier| {
        let accesses = &site.original.accesses;
        accesses[earlier].iter().any(|first| {
            let mut second = accesses[site.position].iter();
            second.any(|second| {
                first.units.overlaps(second.units) && (first.mode.writes() || second.mode.writes())
            })
        })
    })
}

fn change_register(site: &mut Site) -> Option<()> {
    let mut inst = site.inst();
    let index = site.random.usize(..inst.opcode.operands().len().max(1));
    let Operand::Reg(register) = inst.operands[index] else { return None };
    let other = register.with_first(register.first() ^ u16::from(register.count()).next_power_of_two());
    inst.operands[index] = Operand::Reg(other);
    inst.opcode.operands()[index].admits(Operand::Reg(other), site.original.function.target.arch).ok()?;
    site.replace(inst.instruction);
    Some(())
}

fn change_offset(site: &mut Site) -> Option<()> {
    let mut inst = site.inst();
    let offset = inst.modifier(Modifier::Offset)?;
    inst.set_modifier(Modifier::Offset, offset ^ 4).then(|| site.replace(inst.instruction))
}

fn change_scope(site: &mut Site) -> Option<()> {
    let mut inst = site.inst();
    let scope = if inst.scope() == Scope::System { Scope::ComputeUnit } else { Scope::System };
    (inst.is(Traits::VMEM) && inst.set_scope(scope)).then(|| site.replace(inst.instruction))
}

fn flip_branch(site: &mut Site) -> Option<()> {
    let mut inst = site.inst();
    let test = inst.opcode.branch_test()?;
    let conditions = ["scc0", "scc1", "vccz", "vccnz", "execz", "execnz"].into_iter();
    let arch = site.original.function.target.arch;
    let mut branches =
        conditions.filter_map(|condition| Opcode::named(arch, &format!("s_cbranch_{condition}")));
    inst.opcode = branches.find(|other| {
        other.branch_test().is_some_and(|other| other != test && other.tested == test.tested)
    })?;
    site.replace(inst.instruction);
    Some(())
}

fn cross_exec_write(site: &mut Site) -> Option<()> {
    site.inst().is(Traits::VALU | Traits::VMEM | Traits::DS).then_some(())?;
    site.move_above(|site, earlier| {
        site.original.accesses[earlier]
            .iter()
            .any(|access| access.mode.writes() && access.units.first == Unit::EXEC_LO)
    })
}

fn cross_barrier(site: &mut Site) -> Option<()> {
    site.inst().memory().filter(|memory| !(memory.reads | memory.writes).is_empty())?;
    site.move_above(|site, earlier| {
        site.original.code[earlier].is(Traits::BARRIER_SIGNAL | Traits::BARRIER_WAIT)
    })
}

fn hoist_lds_load(site: &mut Site) -> Option<()> {
    (site.has_kind(site.position, MemoryKind::Load) && site.inst().is(Traits::DS)).then_some(())?;
    site.move_above(|site, earlier| {
        site.original.code[earlier].memory().is_some_and(|memory| memory.writes.contains(Spaces::LDS))
    })
}

/// Drops a wait that comes shortly before a barrier, a cache operation, an atomic or a scoped access.
fn drop_wait(site: &mut Site) -> Option<()> {
    let inst = site.inst();
    inst.wait().filter(|wait| {
        inst.opcode.sync_kind().is_some() && wait.counters().intersects(Counters::COMPLETIONS)
    })?;
    let synchronizes = |later: &Inst| {
        use MemoryKind::{Atomic, Invalidate, WriteBack};
        later.is(Traits::BARRIER_SIGNAL)
            || later.memory().is_some_and(|memory| {
                matches!(memory.kind, Atomic | Invalidate | WriteBack) || later.scope() > Scope::ComputeUnit
            })
    };
    site.original.code[site.position..].iter().take(6).any(synchronizes).then(|| site.delete())
}

/// The function with true VGPR numbers in place of its bank switches.
pub(super) fn without_banks(prepared: &Prepared) -> Function {
    let nop = Instruction::scalar_nop(prepared.function.target.arch, 1);
    rewritten(prepared, |inst| {
        let mut instruction = if inst.opcode.sync_kind() == Some(SyncKind::SetBanks) { nop } else { *inst };
        if inst.writes_field(HwField::Mode, prepared.function.target.arch)
            && prepared.function.target.subtarget().has_vgpr_banks()
            && let Some(value) = inst.hwreg_value()
        {
            instruction.set_literal(Banks(0).into_mode(value).into());
        }
        vec![instruction]
    })
}

/// Each dual instruction as two, where one order gives both halves their old sources.
pub(super) fn unpaired(prepared: &Prepared) -> Function {
    let target = prepared.function.target;
    let feeds = |first: &Instruction, second: &Instruction| {
        let mut feeds = false;
        first.for_each_access(target, |written| {
            second.for_each_access(target, |read| {
                feeds |= written.mode.writes() && written.units.overlaps(read.units)
            });
        });
        feeds
    };
    rewritten(prepared, |inst| match inst.dual_halves() {
        Some([x, y]) if !feeds(&y, &x) => vec![y, x],
        Some([x, y]) if !feeds(&x, &y) => vec![x, y],
        _ => vec![*inst],
    })
}

/// The function before and after its VGPRs from 16 up are moved along, unless it leaves them to others.
/// Both start by clearing them, since a compiler reads unwritten registers where the value does not matter.
pub(super) fn renamed(prepared: &Prepared) -> Option<[Function; 2]> {
    const FIRST: u16 = 16;
    let function = prepared.function;
    let ends_wave =
        function.block_ids().all(|block| matches!(prepared.flow.exit(block), Exit::Local | Exit::End));
    let registers = |inst: &Inst| {
        inst.operands.into_iter().filter_map(|operand| match operand {
            Operand::Reg(register) if register.is_vgpr() => Some(register),
            _ => None,
        })
    };
    // What lane readers see in the inactive lanes of these is whatever the register held at launch.
    let seen = prepared
        .code
        .iter()
        .filter(|inst| inst.is(Traits::CROSS_LANE) && !inst.is(Traits::MATRIX))
        .flat_map(registers);
    let kept = seen.map(|register| register.first() + u16::from(register.count())).fold(FIRST, u16::max);
    let straddles = |first: &u16| {
        prepared.code.iter().flat_map(registers).any(|register| {
            register.first() < *first && *first < register.first() + u16::from(register.count())
        })
    };
    let first = (kept..).find(|first| !straddles(first)).filter(|_| ends_wave)?;
    let end = prepared
        .code
        .iter()
        .flat_map(registers)
        .map(|register| register.first() + u16::from(register.count()))
        .max()?;
    let clearing = (first..end).map(|number| {
        let mut clear =
            Instruction::build_self_move(function.target.arch, Reg::new(RegFile::Vector, number, 1));
        clear.operands[1] = ValueType::I32.inline(0).expect("zero is an inline constant");
        clear
    });
    // A prologue that loads the arguments has no space for it, and may be skipped.
    let start = function.preload_entry().map_or(0, |entry| function.block(entry).range().start);
    Some([0, 8].map(|distance| {
        let (mut clearing, mut positions) = (clearing.clone(), 0..);
        rewritten(prepared, |inst| {
            let count = if positions.next() >= Some(start) { usize::MAX } else { 0 };
            let mut instructions: Vec<_> = clearing.by_ref().take(count).chain([*inst]).collect();
            for operand in instructions.iter_mut().flat_map(|instruction| &mut instruction.operands) {
                if let Operand::Reg(register) = operand
                    && register.is_vgpr()
                    && register.first() >= first
                {
                    *register = register.with_first(register.first() + distance);
                }
            }
            instructions
        })
    }))
}

fn rewritten(prepared: &Prepared, mut replacement: impl FnMut(&Instruction) -> Vec<Instruction>) -> Function {
    let mut function = Function { code: Vec::new(), ..prepared.function.clone() };
    for block in &mut function.blocks {
        let old = &prepared.code[block.range()];
        block.start = function.code.len() as u32;
        for inst in old {
            function
                .code
                .extend(replacement(inst).into_iter().map(|instruction| Inst { instruction, ..*inst }));
        }
        block.end = function.code.len() as u32;
    }
    function
}
