//! Dual (VOPD) instructions: their halves, and which halves go together.

use crate::form::Family;
use crate::{Banks, Instruction, Modifier, Opcode, Operand, Reg, Role, Target, Traits, Violation, WaveSize};

/// The VGPRs that a half writes, and reads through each of its three ports, with their places.
type Ports = [Option<(usize, Reg)>; 4];

impl Opcode {
    /// Where the second half's operands start, in a dual instruction.
    #[inline]
    pub fn second_half(self) -> Option<usize> {
        Some(usize::from(self.form().second_half)).filter(|&start| start != 0)
    }
}

impl Instruction {
    /// The allocation granule on the target that has 64-bit halves. See [`Instruction::find_misread_source`].
    pub const MISREAD_VGPR_PERIOD: u16 = 16;

    /// The two halves of a VOPD instruction as ordinary instructions (`v_dual_add_f32` as `v_add_f32_e64`).
    /// Both read their sources before either writes its result.
    #[inline]
    pub fn dual_halves(&self) -> Option<[Instruction; 2]> {
        let second = self.opcode.second_half()?;
        let [x, y] = self.opcode.halves();
        Some([self.half(x, 0..second), self.half(y, second..self.opcode.operands().len())])
    }

    /// The halves in an order in which they can run one after the other: one that overwrites the other's source
    /// goes second.
    pub fn unpaired(&self) -> Option<[Instruction; 2]> {
        let [x, y] = self.dual_halves()?;
        [[x, y], [y, x]].into_iter().find(|[first, second]| !first.overwrites_operand_of(second))
    }

    fn overwrites_operand_of(&self, other: &Instruction) -> bool {
        let Operand::Reg(result) = self.operands[0] else { return false };
        other.registers().any(|(place, source)| place > 0 && source.units().overlaps(result.units()))
    }

    fn half(&self, opcode: Opcode, places: std::ops::Range<usize>) -> Instruction {
        let mut half = Instruction::new(opcode, &self.operands[places.clone()]);
        if let Some(implied) = opcode.operands().get(places.len()) {
            half.operands[places.len()] = match self.opcode.operands()[places.start].mode.reads() {
                true => half.operands[0],
                false if opcode.modifier_field(Modifier::Bitop3).is_some() => Operand::Inline(128),
                false => Operand::Reg(implied.vcc()),
            };
        }
        if half.literal_size() > 0 {
            half.set_literal(self.literal());
        }
        if !self.has_default_modifiers() {
            let mut fits = true;
            for (index, place) in places.enumerate() {
                let modifiers = self.source_modifiers(place);
                // Packed instructions negate through lists instead.
                fits &= half.set_source_modifiers(index, modifiers) || half.negate_packed(index - 1);
            }
            if let Some((field, table)) =
                opcode.modifier_field(Modifier::Bitop3).zip(self.modifier(Modifier::Bitop3))
            {
                fits &= half.set_field(field, table);
            }
            debug_assert!(fits, "{} takes every modifier of its dual form", opcode.name());
        }
        half
    }

    fn negate_packed(&mut self, source: usize) -> bool {
        [Modifier::NegLo, Modifier::NegHi]
            .into_iter()
            .all(|list| self.modifier(list).is_some_and(|old| self.set_modifier(list, old | 1 << source)))
    }

    /// Why the halves of this dual instruction cannot issue together. The assembler misses some of these.
    pub fn dual_violation(&self, target: Target) -> Option<&'static str> {
        let [x, y] = self.ports()?;
        if target.wave == WaveSize::Wave64 {
            return Some("VOPD needs wave32");
        }
        if let Err(violation) = self.check() {
            return Some(violation.message);
        }
        let is_split =
            self.halves_share_source() || self.opcode.halves()[0].traits().contains(Traits::DOUBLE);
        let reads_result =
            |source: &(usize, Reg)| x[0].is_some_and(|result| result.1.units().overlaps(source.1.units()));
        (is_split && y[1..].iter().flatten().any(reads_result))
            .then_some("the second half reads the first's result, and this pair does not issue in one cycle")
    }

    /// A source of the second half that may be the wave's last VGPR, if the first half is 64 bits wide. By an open
    /// LLVM pull request (224741) the hardware misreads that register.
    pub fn find_misread_source(&self) -> Option<Reg> {
        let second = self.opcode.second_half()?;
        if !self.opcode.halves()[0].traits().contains(Traits::DOUBLE) {
            return None;
        }
        let specs = self.opcode.operands();
        let sources = self.registers().filter(|&(index, _)| index >= second && specs[index].mode.reads());
        sources.map(|(_, source)| source).find(|source| {
            source.is_vgpr()
                && !source.is_virtual()
                && (source.first() + 1) % Instruction::MISREAD_VGPR_PERIOD == 0
        })
    }

    /// Whether both halves read one VGPR through one port.
    pub(crate) fn halves_share_source(&self) -> bool {
        self.ports().is_some_and(|[x, y]| {
            (1..4).any(|port| x[port].zip(y[port]).is_some_and(|(x, y)| x.1.first() == y.1.first()))
        })
    }

    /// Checks the registers of a dual instruction's halves against each other.
    pub(crate) fn check_dual_registers(&self) -> Result<(), Violation> {
        let Some([x, y]) = self.ports() else { return Ok(()) };
        for port in 0..4 {
            if let (Some((_, x)), Some((place, y))) = (x[port], y[port])
                && !x.is_virtual()
                && !y.is_virtual()
                && let Some(message) = self.port_conflict(port, x, y)
            {
                return Err(Violation::at(place, message));
            }
        }
        Ok(())
    }

    /// The modulus by which the VGPRs in these two places must differ, if the halves share a port for them.
    pub fn dual_ports(&self, x: usize, y: usize) -> Option<u8> {
        let halves = self.ports()?;
        let holds = |half: usize, port: usize, place: usize| {
            halves[half][port].is_some_and(|(found, _)| found == place)
        };
        let shared = (0..4).filter(|&port| holds(0, port, x) && holds(1, port, y));
        shared.map(|port| self.banks_of_port(port) as u8).filter(|&banks| banks > 1).max()
    }

    /// 1 where the halves do not compete.
    fn banks_of_port(&self, port: usize) -> u16 {
        let is_long = self.opcode.form().family == Family::Vopd3;
        match port {
            0 if is_long => 1,
            0 => 2,
            // The second of two moves reads through the third port.
            _ if self.opcode.halves().iter().all(|half| half.traits().contains(Traits::MOVE)) => 1,
            3 if !is_long => 2,
            _ => 4,
        }
    }

    fn port_conflict(&self, port: usize, x: Reg, y: Reg) -> Option<&'static str> {
        let banks = self.banks_of_port(port);
        let meets = |a: Reg, b: Reg| {
            (a.first()..a.first() + u16::from(a.count())).any(|a| a % banks == b.first() % banks)
        };
        match port {
            _ if x.first() / Banks::REGISTERS_PER_BANK != y.first() / Banks::REGISTERS_PER_BANK => {
                Some("the halves must find this operand in the same bank of 256 VGPRs")
            }
            0 if x.units().overlaps(y.units()) => Some("both halves write one register"),
            _ if banks == 1 || !meets(x, y) && !meets(y, x) => None,
            0 => Some("one half must write an even register, and the other an odd one"),
            _ if x == y => None,
            _ => Some("the halves read different VGPRs of one bank through the same port"),
        }
    }

    fn ports(&self) -> Option<[Ports; 2]> {
        let second = self.opcode.second_half()?;
        let mut halves = [[None; 4]; 2];
        for (place, (spec, operand)) in self.opcode.operands().iter().zip(self.operands).enumerate() {
            let Operand::Reg(register) = operand else { continue };
            let (ports, entry) =
                (&mut halves[usize::from(place >= second)], register.is_vgpr().then_some((place, register)));
            match spec.role {
                Role::Result if spec.mode.reads() => [ports[0], ports[3]] = [entry; 2],
                Role::Result => ports[0] = entry,
                Role::Src0 => ports[1] = entry,
                Role::Src1 => ports[2] = entry,
                _ => ports[3] = entry,
            }
        }
        Some(halves)
    }
}
