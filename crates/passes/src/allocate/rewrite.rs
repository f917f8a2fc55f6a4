//! Writes an allocated program back as a listing: real registers, spill code, and no moves that do nothing.

use wavesmith_ir::{Inst, Origin};
use wavesmith_isa::{Instruction, MemoryKind, Operand, Reg, RegFile};

use super::listing::{Line, Listing, Time};
use super::program::Program;
use super::spill::{Motion, SpillLocation, SpillLocations, Spills, Transfer};
use super::{Impossible, Subject};

/// `places` has the first register of each operand.
pub(super) fn rewrite(
    subject: &Subject,
    program: &Program,
    places: &[u16],
    spills: &Spills,
) -> Result<Listing, Impossible> {
    let lines = Vec::with_capacity(program.steps.len() + spills.transfers.len());
    let listing = Listing { lines, starts: vec![0] };
    let spill_alignment = Instruction::spill_alignment(subject.shape.function.target).into();
    let mut writer = Writer {
        subject,
        program,
        locations: &spills.locations,
        listing,
        spill_alignment,
        time: 0,
        is_widened: false,
    };
    let (mut transfers, mut dropped) = (spills.transfers.iter().peekable(), spills.dropped.iter().peekable());
    for block in 0..subject.shape.blocks.len() as u32 {
        for step in program.block(block) {
            writer.time = program.steps[step].time;
            while let Some(transfer) = transfers.next_if(|transfer| transfer.before as usize == step) {
                writer.transfer(transfer)?;
            }
            if dropped.next_if_eq(&&(step as u32)).is_none() {
                writer.set_widened(false);
                writer
                    .write(step, places)
                    .map_err(|message| subject.locate_error(program, step, message.to_owned()))?;
            }
        }
        writer.listing.starts.push(writer.listing.lines.len() as u32);
    }
    Ok(writer.listing)
}

struct Writer<'a> {
    subject: &'a Subject<'a>,
    program: &'a Program,
    locations: &'a SpillLocations,
    listing: Listing,
    spill_alignment: u16,
    time: Time,
    is_widened: bool,
}

impl Writer<'_> {
    fn write(&mut self, step: usize, places: &[u16]) -> Result<(), &'static str> {
        let Some(line) = self.program.steps[step].line() else { return Ok(()) };
        let (mut inst, reg_operands) =
            (self.subject.listing.lines[line].inst, self.program.get_reg_operands(step));
        for (reg_operand, &first) in reg_operands.iter().zip(&places[self.program.get_operand_range(step)]) {
            if let Operand::Reg(register) = &mut inst.operands[usize::from(reg_operand.place)] {
                *register = register.with_first(first);
            }
        }
        if inst.is_plain_move()
            && inst.operands[0] == inst.operands[1]
            && !self.subject.keeps_as_written(reg_operands, self.program)
        {
            return Ok(());
        }
        // VGPRs come last, so only then is every operand real.
        if self.program.file != RegFile::Vector || reg_operands.is_empty() {
            self.push(inst);
            return Ok(());
        }
        let problem = if shares_banks_rightly(&inst) {
            let misread =
                || inst.find_misread_source().map(|_| "the second half may read the wave's last VGPR");
            inst.check().err().map(|violation| violation.message).or_else(misread)
        } else {
            Some("two operands that share a bank field are in different VGPR banks")
        };
        match problem {
            None => self.push(inst),
            Some(problem) => {
                let halves = inst.unpaired().ok_or(problem)?;
                halves.into_iter().for_each(|instruction| self.push(Inst { instruction, ..inst }));
            }
        }
        Ok(())
    }

    fn transfer(&mut self, transfer: &Transfer) -> Result<(), Impossible> {
        let (file, arch) = (self.program.file, self.subject.shape.function.target.arch);
        let to = Reg::new(file, transfer.run.register as u16, 1);
        self.set_widened(transfer.is_widened);
        match transfer.motion {
            Motion::Copy(from) if file == RegFile::Scalar => {
                self.insert(Instruction::scalar_move(arch, to, to.with_first(from as u16)))
            }
            Motion::Copy(from) => self.insert(Instruction::vector_move(arch, to, to.with_first(from as u16))),
            Motion::Repeat(line) => {
                let mut instruction = self.subject.listing.lines[line].inst.instruction;
                instruction.operands[0] = Operand::Reg(to);
                self.insert(instruction);
            }
            Motion::Load | Motion::Store => {
                let mut done = 0;
                while done < transfer.run.webs.len() {
                    let first = to.with_first(to.first() + done as u16);
                    done +=
                        self.access(transfer.motion == Motion::Store, first, &transfer.run.webs[done..])?;
                }
            }
        }
        Ok(())
    }

    /// Loads or stores as many of the values as one instruction can, and returns how many.
    fn access(&mut self, is_store: bool, first: Reg, webs: &[u32]) -> Result<usize, Impossible> {
        let target = self.subject.shape.function.target;
        let arch = target.arch;
        let (access, count) = match (self.locations.of(webs[0]), is_store) {
            (SpillLocation::Lane(vgpr, lane), true) => (Instruction::write_lane(arch, vgpr, lane, first), 1),
            (SpillLocation::Lane(vgpr, lane), false) => (Instruction::read_lane(arch, first, vgpr, lane), 1),
            (SpillLocation::Agpr(number), _) => {
                let agpr = Reg::new(RegFile::Accumulator, number, 1);
                let (to, from) = if is_store { (agpr, first) } else { (first, agpr) };
                (Instruction::vector_move(arch, to, from), 1)
            }
            (SpillLocation::Scratch(offset), _) => {
                let is_aligned = first.first().is_multiple_of(self.spill_alignment);
                let follows = |&(&web, offset): &(&u32, u32)| {
                    is_aligned && self.locations.of(web) == SpillLocation::Scratch(offset)
                };
                let count = webs.iter().zip((offset..).step_by(4)).take_while(follows).count().max(1);
                let kind = if is_store { MemoryKind::Store } else { MemoryKind::Load };
                let data = Reg::new(first.file(), first.first(), count as u8);
                let access = Instruction::spill_access(target, kind, data, offset).ok_or_else(|| {
                    Impossible::of_function(format!(
                        "a spill slot at byte {offset} of scratch memory is out of reach"
                    ))
                })?;
                (access, count)
            }
        };
        self.insert(access);
        Ok(count)
    }

    fn set_widened(&mut self, is_widened: bool) {
        let target = self.subject.shape.function.target;
        let (exec, saved) = (target.wave.exec(), self.subject.spare_mask);
        match (std::mem::replace(&mut self.is_widened, is_widened), is_widened) {
            (false, true) => {
                self.insert(Instruction::mask_move(target, saved, Some(exec)));
                self.insert(Instruction::mask_move(target, exec, None));
            }
            (true, false) => self.insert(Instruction::mask_move(target, exec, Some(saved))),
            _ => {}
        }
    }

    fn insert(&mut self, instruction: Instruction) {
        self.push(Inst { instruction, origin: Origin::UNEXPLAINED });
    }

    fn push(&mut self, inst: Inst) {
        self.listing.lines.push(Line { inst, time: self.time });
    }
}

fn shares_banks_rightly(inst: &Instruction) -> bool {
    let banks = crate::banks::KnownBanks::needed_by(inst);
    let mut slotted = inst
        .registers()
        .filter(|(_, register)| register.is_vgpr())
        .filter_map(|(place, register)| Some((inst.opcode.operands()[place].bank_slot?, register)));
    slotted.all(|(slot, register)| {
        banks.get(slot).map(u16::from) == Some(register.first() / wavesmith_isa::Banks::REGISTERS_PER_BANK)
    })
}
