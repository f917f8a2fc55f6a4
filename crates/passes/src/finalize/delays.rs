//! `s_delay_alu` hints, which let other waves issue while this one waits for an ALU result.
//!
//! They affect speed only, so what a block inherits is taken from the block laid out before it.

use wavesmith_isa::{Access, Control, Delay, DelayAlu, Features, Traits, Unit};
use wavesmith_timing::Pipeline;

use crate::body::{Body, Op, OpKind};
use crate::layout::{Gap, Layout};

const MAX_VALU_BACK: u32 = 4;
const MAX_TRANS_BACK: u32 = 3;
const MAX_SALU_CYCLES: u32 = 3;

pub(super) fn add_delay_hints(body: &Body, layout: &mut Layout) {
    if !body.subtarget.has(Features::DELAY_ALU) {
        return;
    }
    let mut history = History { writers: vec![Writer::default(); Unit::COUNT], clock: Clock::default() };
    for block in body.input.block_ids() {
        let is_pinned = body.input.block(block).pinned;
        let (mut open, mut is_follower) = (None::<OpenHint>, false);
        for index in layout.sequence.range(block) {
            let id = layout.sequence.ops[index];
            let (op, accesses) = (&body[id], body.accesses(id));
            let gap = layout.gaps[index];
            history.pass_gap(&gap);
            open = open.and_then(|hint| hint.past(body, &gap));
            let delays = if is_pinned
                || std::mem::replace(&mut is_follower, body.inst(id).has_required_follower())
                || op.kind != OpKind::Instruction
                || body.inst(id).opcode.control() != Control::Continue
            {
                [None; 2]
            } else {
                history.delays_for(op, accesses)
            };
            match (delays, open) {
                ([Some(second), None], Some(hint)) => {
                    layout.gaps[hint.index].delay = Some(DelayAlu::new(hint.first, hint.skip, second));
                    open = None;
                }
                ([Some(first), second], _) => {
                    layout.gaps[index].delay = Some(DelayAlu::new(first, 0, second.unwrap_or(Delay::None)));
                    open = second.is_none().then_some(OpenHint { index, first, skip: 0 });
                }
                _ => {}
            }
            open = open
                .filter(|_| op.kind == OpKind::Instruction)
                .map(|hint| OpenHint { skip: hint.skip + 1, ..hint });
            history.issue(op, accesses);
        }
    }
}

/// A hint whose second delay is unused.
#[derive(Clone, Copy)]
struct OpenHint {
    index: usize,
    first: Delay,
    skip: u8,
}

impl OpenHint {
    /// The hardware may or may not count a bank switch, so a skip never spans one.
    fn past(self, body: &Body, gap: &Gap) -> Option<OpenHint> {
        let sync_insts =
            gap.vector_nops + u8::from(gap.clause_length > 0) + gap.wait_instructions(body.target.arch);
        let skip = self.skip + sync_insts;
        (gap.bank_switch.is_none() && gap.nop_states == 0 && skip <= DelayAlu::MAX_SKIP)
            .then_some(OpenHint { skip, ..self })
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Pipe {
    #[default]
    None,
    Valu,
    Trans,
    Salu,
}

#[derive(Clone, Copy, Default)]
struct Writer {
    pipe: Pipe,
    /// Its number among the instructions of its pipe.
    number: u32,
    ready: u32,
}

#[derive(Default)]
struct Clock {
    cycle: u32,
    valus: u32,
    transes: u32,
}

struct History {
    writers: Vec<Writer>,
    clock: Clock,
}

impl History {
    fn pass_gap(&mut self, gap: &Gap) {
        self.clock.cycle += gap.padding_cycles() + u32::from(!gap.wait.is_none());
        self.clock.valus += u32::from(gap.vector_nops);
    }

    /// Up to two delays. Having waited for them, the wave need not wait for anything older.
    fn delays_for(&mut self, op: &Op, accesses: &[Access]) -> [Option<Delay>; 2] {
        if !op.is(Traits::VALU | Traits::SALU) {
            return [None; 2];
        }
        let (mut valu_back, mut trans_back, mut salu_cycles, mut ready) =
            (u32::MAX, u32::MAX, 0, self.clock.cycle);
        for access in
            accesses.iter().filter(|access| access.mode.reads() && !Pipeline::is_accumulator(op.cost, access))
        {
            for writer in
                self.writers[access.units.indices()].iter().filter(|writer| writer.ready > self.clock.cycle)
            {
                match writer.pipe {
                    // A scalar reader is interlocked in a way that no hint improves.
                    Pipe::Valu | Pipe::Trans if op.is(Traits::SALU) => {}
                    Pipe::Valu => valu_back = valu_back.min(self.clock.valus - writer.number),
                    Pipe::Trans => trans_back = trans_back.min(self.clock.transes - writer.number),
                    Pipe::Salu => salu_cycles = salu_cycles.max(writer.ready - self.clock.cycle),
                    Pipe::None => {}
                }
                ready = ready.max(writer.ready);
            }
        }
        self.clock.cycle = ready;
        let mut delays = [
            (trans_back <= MAX_TRANS_BACK).then_some(Delay::Trans(trans_back as u8)),
            (valu_back <= MAX_VALU_BACK).then_some(Delay::Valu(valu_back as u8)),
            (salu_cycles > 0).then_some(Delay::Salu(salu_cycles.min(MAX_SALU_CYCLES) as u8)),
        ]
        .into_iter()
        .flatten();
        [delays.next(), delays.next()]
    }

    fn issue(&mut self, op: &Op, accesses: &[Access]) {
        let is_trans = op.is(Traits::XDL) || op.is(Traits::TRANS) && !op.is(Traits::DOUBLE);
        let (pipe, counter) = match () {
            () if is_trans => (Pipe::Trans, Some(&mut self.clock.transes)),
            () if op.is(Traits::VALU) => (Pipe::Valu, Some(&mut self.clock.valus)),
            () if op.is(Traits::SALU) => (Pipe::Salu, None),
            () => (Pipe::None, None),
        };
        let number = counter.map_or(0, |counter| std::mem::replace(counter, *counter + 1));
        let latency = if pipe == Pipe::None { 0 } else { u32::from(op.cost.latency) };
        let writer = Writer { pipe, number, ready: self.clock.cycle + latency };
        // SCC reaches the next scalar instruction without delay.
        for access in accesses.iter().filter(|access| access.mode.writes() && access.units.first != Unit::SCC)
        {
            self.writers[access.units.indices()].fill(writer);
        }
        self.clock.cycle += 1;
    }
}
