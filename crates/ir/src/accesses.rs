//! Every instruction's register accesses, worked out once.

use std::ops::Index;

use wavesmith_isa::{Access, Instruction, Target};

/// Indexed by an instruction's position in the list that it was built from.
#[derive(Clone, Debug)]
pub struct AccessTable {
    accesses: Vec<Access>,
    starts: Vec<u32>,
}

impl AccessTable {
    pub fn with_capacity(instructions: usize) -> AccessTable {
        let mut starts = Vec::with_capacity(instructions + 1);
        starts.push(0);
        AccessTable { accesses: Vec::with_capacity(instructions * 5), starts }
    }

    pub fn push(&mut self, instruction: &Instruction, target: Target) {
        instruction.for_each_access(target, |access| self.accesses.push(access));
        self.starts.push(self.accesses.len() as u32);
    }

    pub fn truncate(&mut self, instructions: usize) {
        self.starts.truncate(instructions + 1);
        self.accesses.truncate(self.starts[instructions] as usize);
    }
}

impl Index<usize> for AccessTable {
    type Output = [Access];

    #[inline]
    fn index(&self, position: usize) -> &[Access] {
        &self.accesses[self.starts[position] as usize..self.starts[position + 1] as usize]
    }
}
