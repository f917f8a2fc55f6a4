//! Runs a function on random inputs, with a hash in place of each operation, as a witness that knows nothing of
//! the proof's method. Two functions that differ on some path very likely leave different traces.

use std::hash::{Hash, Hasher};

use wavesmith_check::Prepared;
use wavesmith_ir::{BlockId, Exit, Place};
use wavesmith_isa::{
    Access, AccessMode, Control, Counter, Counters, Events, Half, Instruction, MemoryKind, Operand, Role,
    Scope, Spaces, Tested, Traits, Unit, Wait, WaveSize,
};

/// The lanes that are modelled: bits 0 to 3 of each word of a mask.
const LANES_PER_WORD: usize = 4;
const LANES: usize = 2 * LANES_PER_WORD;
const MOST_DECISIONS: usize = 300;

type Register = [u32; LANES];

/// All that the outside can see of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Trace {
    /// A hash of the writes to each address space, and of everything ordered against all of them.
    spaces: [u32; 3],
    world: u32,
    /// A hash of the memory operations that may have been in flight at each synchronizing one.
    in_flight: u32,
}

impl Trace {
    pub(super) fn has_the_effects_of(&self, other: &Trace) -> bool {
        (self.spaces, self.world) == (other.spaces, other.world)
    }
}

struct Wave<'a> {
    prepared: &'a Prepared<'a>,
    lanes: usize,
    /// By unit. A scalar holds its value in every lane.
    registers: Vec<Register>,
    /// Oldest first.
    in_flight: Vec<Flight>,
    trace: Trace,
}

#[derive(Clone, Copy, Hash)]
struct Flight {
    counter: Counter,
    events: Events,
    touches_memory: bool,
}

fn hash(value: impl Hash) -> u32 {
    let mut hasher = rustc_hash::FxHasher::default();
    value.hash(&mut hasher);
    (hasher.finish().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

/// Unless the wave must be whole, every other seed starts it with some lanes off.
pub(super) fn run(prepared: &Prepared, seed: u64, needs_whole_wave: bool) -> Trace {
    let function = prepared.function;
    let lanes = if function.target.wave == WaveSize::Wave64 { LANES } else { LANES_PER_WORD };
    let mut wave =
        Wave { prepared, lanes, registers: Vec::new(), in_flight: Vec::new(), trace: Trace::default() };
    wave.scramble(hash(seed));
    if seed.is_multiple_of(2) || needs_whole_wave {
        wave.registers[Unit::EXEC_LO.index()..=Unit::EXEC_HI.index()].fill([u32::MAX; LANES]);
    }
    let (mut block, mut decisions) = (BlockId::ENTRY, 0);
    for _ in 0..MOST_DECISIONS * function.blocks.len().max(1) {
        let Some(code) = function.blocks.get(block.index()).map(|block| &prepared.code[block.range()]) else {
            wave.show_registers();
            break;
        };
        code.iter().for_each(|inst| wave.step(inst));
        let last = code.last().map(|last| &last.instruction);
        decisions +=
            usize::from(last.is_some_and(|last| last.opcode.control() == Control::ConditionalBranch));
        match wave.next(block, last) {
            Some(next) if decisions < MOST_DECISIONS => block = next,
            _ => break,
        }
    }
    wave.trace
}

impl Wave<'_> {
    fn next(&mut self, block: BlockId, last: Option<&Instruction>) -> Option<BlockId> {
        let (function, flow) = (self.prepared.function, &self.prepared.flow);
        let following = Some(BlockId(block.0 + 1));
        let Some(last) = last.filter(|last| last.opcode.control() != Control::Continue) else {
            return following;
        };
        if let Some(test) = last.opcode.branch_test() {
            let is_zero = match test.tested {
                Tested::Scc => self.registers[Unit::SCC.index()][0] & 1 == 0,
                // Few real masks are empty, and a run should not always take the same way.
                Tested::Vcc => {
                    hash((0..self.lanes).map(|lane| self.bit(Unit::VCC_LO, lane)).collect::<Vec<_>>()) & 1
                        == 0
                }
                Tested::Exec => !(0..self.lanes).any(|lane| self.bit(Unit::EXEC_LO, lane)),
            };
            let Some(Place::Label(label)) = function.reference(last)?.place() else { return None };
            return if is_zero == test.taken_on_zero { Some(function.label(label).block) } else { following };
        }
        if !matches!(flow.exit(block), Exit::Local | Exit::End) {
            self.show_registers();
            self.in_flight.retain(|flight| !Counters::DRAINED_BY_CALLS.contains(flight.counter));
        }
        flow.successors(block).first().copied()
    }

    fn bit(&self, mask: Unit, lane: usize) -> bool {
        self.registers[mask.index() + lane / LANES_PER_WORD][0] >> (lane % LANES_PER_WORD) & 1 == 1
    }

    fn scramble(&mut self, seed: u32) {
        let register = |unit: usize| {
            std::array::from_fn(|lane| hash((seed, unit, lane * usize::from(Unit(unit as u16).is_vector()))))
        };
        self.registers = (0..Unit::COUNT).map(register).collect();
    }

    /// A call or a return: anything may read and write any register.
    fn show_registers(&mut self) {
        let seen =
            hash(self.registers.iter().map(|register| hash(&register[..self.lanes])).collect::<Vec<_>>());
        self.synchronize(seen);
        self.note_in_flight();
        self.scramble(self.trace.world);
    }

    fn synchronize(&mut self, event: u32) {
        self.trace.world = hash((self.trace.world, self.trace.spaces, event));
    }

    fn note_in_flight(&mut self) {
        let operations: Vec<_> = self.in_flight.iter().filter(|flight| flight.touches_memory).collect();
        self.trace.in_flight = hash((self.trace.in_flight, operations));
    }

    fn step(&mut self, instruction: &Instruction) {
        let target = self.prepared.function.target;
        instruction
            .wait()
            .into_iter()
            .flat_map(Wait::iter)
            .for_each(|(counter, count)| self.wait(counter, count));
        if instruction.opcode.sync_kind().is_some() || instruction.opcode.control() != Control::Continue {
            return;
        }
        let halves = instruction.dual_halves();
        let parts = halves.as_ref().map_or(std::slice::from_ref(instruction), |halves| halves);
        let writes: Vec<_> = parts.iter().flat_map(|part| self.evaluate(part)).collect();
        for (unit, value) in writes {
            self.registers[unit.index()] = value;
        }
        if instruction.is(Traits::INDEXED) {
            self.show_registers();
        }
        let touches_memory =
            instruction.memory().is_some_and(|memory| !(memory.reads | memory.writes).is_empty());
        for rule in target.subtarget().counters.iter().filter(|rule| rule.counter.counts_completions()) {
            let events = instruction.events() & rule.events;
            if !events.is_empty() {
                self.in_flight.push(Flight { counter: rule.counter, events, touches_memory });
            }
        }
    }

    /// An operation is complete if `count` younger ones must finish after it.
    fn wait(&mut self, counter: Counter, count: u8) {
        let Some(rule) = self.prepared.function.target.subtarget().counter(counter) else { return };
        let issued = std::mem::take(&mut self.in_flight);
        for (index, &flight) in issued.iter().enumerate() {
            let younger = issued[index + 1..]
                .iter()
                .filter(|later| later.counter == counter && rule.is_ordered(flight.events | later.events));
            if flight.counter != counter || younger.take(count.into()).count() < count.into() {
                self.in_flight.push(flight);
            }
        }
    }

    fn evaluate(&mut self, instruction: &Instruction) -> Vec<(Unit, Register)> {
        let mut accesses = Vec::new();
        instruction.for_each_access(self.prepared.function.target, |access| accesses.push(access));
        let is_mask = |access: &Access| {
            !instruction.is(Traits::SALU)
                && access.role == Role::Implicit
                && access.units.first == Unit::EXEC_LO
        };
        let is_masked = accesses.iter().any(|access| is_mask(access) && access.mode.reads());
        let active: [bool; LANES] =
            std::array::from_fn(|lane| lane < self.lanes && (!is_masked || self.bit(Unit::EXEC_LO, lane)));
        let keeps_half = |access: &Access| access.mode == AccessMode::Merge && access.half != Half::Both;
        let sources =
            accesses.iter().filter(|access| access.mode.reads() && !is_mask(access) && !keeps_half(access));
        let mut inputs = [self.operation(instruction); LANES];
        for (unit, half) in sources.flat_map(|access| access.units.iter().map(|unit| (unit, access.half))) {
            for (input, value) in inputs.iter_mut().zip(self.registers[unit.index()]) {
                *input = hash((*input, value & half_mask(half)));
            }
        }
        if instruction.is(Traits::CROSS_LANE) {
            inputs = std::array::from_fn(|lane| hash((&inputs[..self.lanes], active, lane)));
        }
        let of_active_lanes =
            hash((0..LANES).map(|lane| active[lane].then_some(inputs[lane])).collect::<Vec<_>>());
        let memory = self.touch_memory(instruction, of_active_lanes);
        let mut writes = Vec::new();
        for access in accesses.iter().filter(|access| access.mode.writes()) {
            for (word, unit) in access.units.iter().enumerate() {
                let exact = self.exact(instruction, access, word);
                let fresh = |lane: usize| {
                    exact.map_or(hash((inputs[lane], memory, writes.len())), |exact| exact[lane])
                };
                let old = self.registers[unit.index()];
                let written = if keeps_half(access) { half_mask(access.half) } else { u32::MAX };
                let value = if unit.is_vector() {
                    std::array::from_fn(|lane| {
                        if active[lane] { fresh(lane) & written | old[lane] & !written } else { old[lane] }
                    })
                } else if is_masked && !instruction.is(Traits::CROSS_LANE | Traits::TRANS) {
                    let lanes = (0..LANES_PER_WORD).map(|bit| (bit, word * LANES_PER_WORD + bit));
                    [lanes.map(|(bit, lane)| u32::from(active[lane] && fresh(lane) & 1 == 1) << bit).sum();
                        LANES]
                } else {
                    [exact.map_or(hash((of_active_lanes, memory, writes.len())), |exact| exact[0]); LANES]
                };
                writes.push((unit, value));
            }
        }
        writes
    }

    fn operation(&self, instruction: &Instruction) -> u32 {
        let function = self.prepared.function;
        let sets_mode = instruction.is(Traits::SET_HWREG) && function.target.subtarget().has_vgpr_banks();
        let operands = instruction.operands.iter().enumerate().map(|(index, operand)| match operand {
            Operand::Reg(_) => 0,
            Operand::Reference | Operand::Reference64 => {
                hash(function.reference(instruction).map(|reference| reference.place()))
            }
            Operand::Literal if sets_mode => {
                hash(wavesmith_isa::Banks(0).into_mode(instruction.literal() as u32))
            }
            _ => instruction.constant(index).map_or(hash(operand), hash),
        });
        hash((
            instruction.opcode.operation(),
            instruction.operation_modifiers(),
            operands.collect::<Vec<_>>(),
        ))
    }

    /// Records what the instruction does to the outside, and returns what it sees of it.
    fn touch_memory(&mut self, instruction: &Instruction, event: u32) -> u32 {
        let memory = instruction
            .memory()
            .filter(|memory| !matches!(memory.kind, MemoryKind::Shuffle | MemoryKind::Prefetch));
        let is_plain = memory.is_some_and(|memory| {
            use MemoryKind::{CopyFromLds, CopyToLds, Load, Store};
            matches!(memory.kind, Load | Store | CopyToLds | CopyFromLds)
                && instruction.scope() == Scope::ComputeUnit
        });
        if let Some(memory) = memory.filter(|_| is_plain) {
            let spaces = Spaces::all().iter().zip(self.trace.spaces);
            let seen = hash((
                self.trace.world,
                spaces
                    .map(|(space, state)| memory.reads.contains(space).then_some(state))
                    .collect::<Vec<_>>(),
            ));
            for (space, state) in Spaces::all().iter().zip(&mut self.trace.spaces) {
                if memory.writes.contains(space) {
                    *state = hash((*state, seen, event));
                }
            }
            return seen;
        }
        if memory.is_some()
            || instruction.is(Traits::BOUNDARY | Traits::BARRIER_SIGNAL | Traits::BARRIER_WAIT)
        {
            self.synchronize(event);
            // A sleep or a clock read is no memory operation, so no rule orders completions against it.
            if instruction.memory().is_some()
                || instruction.is(Traits::MESSAGE | Traits::BARRIER_SIGNAL | Traits::BARRIER_WAIT)
            {
                self.note_in_flight();
            }
            return self.trace.world;
        }
        0
    }

    /// The true result of a copy or of lane-mask logic.
    fn exact(&self, instruction: &Instruction, result: &Access, word: usize) -> Option<Register> {
        let source = |role: Role, word: usize| {
            let index = instruction.opcode.operands().iter().position(|spec| spec.role == role)?;
            match instruction.operands[index] {
                Operand::Reg(register) => Some(self.registers[register.units().first.index() + word]),
                _ => Some([(instruction.constant(index)? >> (32 * word)) as u32; LANES]),
            }
        };
        if instruction.is(Traits::MOVE) && instruction.operation_modifiers() == [0; 4] {
            return source(Role::Src0, word);
        }
        let logic = instruction.opcode.bitwise().filter(|_| result.units.first != Unit::SCC)?;
        let is_exec = result.role == Role::Implicit;
        let word = if is_exec { result.units.first.index() + word - Unit::EXEC_LO.index() } else { word };
        let exec = self.registers[Unit::EXEC_LO.index() + word];
        if logic.saves_exec && !is_exec {
            return Some(exec);
        }
        let first = source(Role::Src0, word)?[0];
        let second = if logic.saves_exec {
            exec[0]
        } else {
            source(Role::Src1, word).map_or(first, |second| second[0])
        };
        let row = |row: u8, bits: u32| if logic.table >> row & 1 == 1 { bits } else { 0 };
        Some(
            [row(0, !first & !second)
                | row(1, !first & second)
                | row(2, first & !second)
                | row(3, first & second); LANES],
        )
    }
}

fn half_mask(half: Half) -> u32 {
    match half {
        Half::Both => u32::MAX,
        Half::Low => 0xffff,
        Half::High => 0xffff_0000,
    }
}
