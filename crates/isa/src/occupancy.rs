//! How many waves share a SIMD.

use crate::subtarget::WorkgroupResources;
use crate::{Features, Target};

/// One SIMD's vector registers, counted as one wave sees them. AGPRs come out of the same file.
#[derive(Clone, Copy, Debug)]
pub struct RegisterFile {
    pub registers: u16,
    /// A wave's share is a multiple of this.
    pub granule: u16,
    pub max_waves: u16,
}

/// What each wave, or each workgroup, of a kernel takes.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// VGPRs and AGPRs together.
    pub vector_registers: u16,
    /// As `.amdhsa_next_free_sgpr` counts them.
    pub sgprs: u16,
    pub lds_bytes: u32,
    /// Threads. If it is unknown, the largest is assumed, which shares LDS best.
    pub workgroup_size: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Vgprs,
    Sgprs,
    Lds,
    /// Only whole workgroups fit, and each of several waves takes a barrier.
    WorkgroupSize,
}

const SHARED_SGPRS: u32 = 800;
const MAX_WORKGROUP_SIZE: u32 = 1024;

impl Target {
    /// The waves on one SIMD that each resource would allow by itself, as LLVM reckons them.
    pub fn wave_limits(self, demand: Demand) -> [(Limit, u16); 4] {
        let (file, resources) = (self.register_file(), self.get_workgroup_resources());
        let threads = demand.workgroup_size.unwrap_or(MAX_WORKGROUP_SIZE).clamp(1, MAX_WORKGROUP_SIZE);
        let group_waves = threads.div_ceil(32 * u32::from(self.wave.mask_words()));
        let waves_of = |groups: u32| {
            (groups * group_waves).div_ceil(resources.simd_count).clamp(1, file.max_waves.into()) as u16
        };
        let slots = u32::from(file.max_waves) * resources.simd_count / group_waves;
        // A SIMD's 800 SGPRs are shared only where the descriptor asks for them.
        let sgprs = u32::from(demand.sgprs) + self.arch.extra_sgprs(true);
        let by_sgprs = if self.has(Features::SGPR_ALLOCATION) {
            (SHARED_SGPRS / sgprs).max(1) as u16
        } else {
            file.max_waves
        };
        [
            (Limit::Vgprs, file.waves(demand.vector_registers)),
            (Limit::Sgprs, by_sgprs.min(file.max_waves)),
            (Limit::Lds, waves_of((resources.lds_bytes / demand.lds_bytes.max(1)).max(1))),
            (
                Limit::WorkgroupSize,
                waves_of(if group_waves > 1 { slots.min(resources.barrier_count) } else { slots }),
            ),
        ]
    }

    /// The waves that one SIMD must hold for a single workgroup of this size to run.
    pub fn waves_to_launch(self, threads: u32) -> u16 {
        threads
            .min(MAX_WORKGROUP_SIZE)
            .div_ceil(self.wave.lanes().into())
            .div_ceil(self.get_workgroup_resources().simd_count) as u16
    }

    /// The most SGPRs, as a descriptor counts them, that each of `waves` waves on a SIMD can have.
    pub fn sgpr_budget(self, waves: u16) -> u16 {
        let share =
            (SHARED_SGPRS / u32::from(waves.max(1))).saturating_sub(self.arch.extra_sgprs(true)) as u16;
        self.subtarget().sgprs.min(if self.has(Features::SGPR_ALLOCATION) { share } else { u16::MAX })
    }

    fn get_workgroup_resources(self) -> WorkgroupResources {
        let WorkgroupResources { simd_count, lds_bytes, barrier_count } =
            self.subtarget().workgroup_resources;
        let divisor = if self.cu_mode && self.has(Features::WGP_MODE) { 2 } else { 1 };
        WorkgroupResources {
            simd_count: simd_count / divisor,
            lds_bytes: lds_bytes / divisor,
            barrier_count: barrier_count / divisor,
        }
    }

    pub fn register_file(self) -> RegisterFile {
        let (file, factor) = (self.subtarget().register_file, self.get_lane_factor());
        RegisterFile { registers: file.registers / factor, granule: file.granule / factor, ..file }
    }
}

impl RegisterFile {
    /// The waves that fit when each takes `used` vector registers.
    pub fn waves(self, used: u16) -> u16 {
        (self.registers / used.max(1).next_multiple_of(self.granule)).clamp(1, self.max_waves)
    }

    /// The most vector registers that each of `waves` waves can have. An instruction may address fewer.
    pub fn budget(self, waves: u16) -> u16 {
        self.registers / waves.max(1) / self.granule * self.granule
    }
}

#[cfg(test)]
mod tests {
    use crate::{Arch, Target};

    #[test]
    fn the_budget_is_the_last_count_that_keeps_the_waves() {
        let file = Target::new(Arch::Gfx1250).register_file();
        assert_eq!((file.waves(282), file.budget(3)), (3, 336));
        assert_eq!((file.waves(336), file.waves(337)), (3, 2));
    }
}
