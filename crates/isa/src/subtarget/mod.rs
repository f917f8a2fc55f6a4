//! The subtarget table, as in LLVM's `GCNSubtarget`: each architecture is one row of named features and numbers.
//!
//! Code asks for a feature or a number, never for an architecture or a generation.

mod counters;
mod features;
mod table;

use crate::hwreg::HwRegLayout;
use crate::names::{Dialect, NameSets};
use crate::{
    Arch, Banks, BufferLayout, Counter, CounterRule, Events, RegisterFile, Target, Tuning, WaitField,
    WaveSize, rules,
};
pub use features::Features;

#[derive(Debug)]
pub struct Subtarget {
    pub name: &'static str,
    /// Major version, minor version and stepping.
    pub version: [u8; 3],
    /// `EF_AMDGPU_MACH`.
    pub(crate) elf_machine: u32,
    pub features: Features,

    pub default_wave: WaveSize,
    /// The registers that an instruction can address.
    pub sgprs: u16,
    pub vgprs: u16,
    pub agprs: u16,
    /// At the default wave size. Twice the lanes halve the registers and both granules.
    pub(crate) register_file: RegisterFile,
    /// The unit of a descriptor's VGPR count.
    pub(crate) vgpr_encoding_granule: u32,
    /// The width of a descriptor's user SGPR count.
    pub(crate) user_sgpr_count_bits: u32,
    /// Of a compute unit, or with [`Features::WGP_MODE`] of a workgroup processor, which is two of them.
    pub(crate) workgroup_resources: WorkgroupResources,

    pub counters: &'static [CounterRule],
    /// Kinds of VALU instruction that LLVM 24 counts in one order, and LLVM 22 does not; other kinds finish
    /// before the next matrix instruction. Input may rely on this, but Wavesmith writes no code that does.
    pub shared_valu_order: Events,
    /// The most instructions under one `s_clause`; 0 where there is none.
    pub max_clause: u8,
    /// The most wait states that one `s_nop` gives.
    pub max_nop_states: u8,
    pub(crate) hazards: &'static rules::Table,
    /// Added to the wait states after an MFMA in the XDL pipeline, and after a 16 by 16 f64 one.
    pub(crate) extra_xdl_wait_states: u8,
    pub(crate) extra_f64_mfma_wait_states: u8,
    /// The counters that LLVM drains before a vector atomic, and before a store with system scope.
    pub(crate) drained_before_atomic: &'static [Counter],
    pub(crate) drained_before_system_store: &'static [Counter],
    /// `None` where no numbers beyond LLVM's are public.
    pub tuning: Option<Tuning>,

    pub(crate) encoding_family: EncodingFamily,
    /// The scalar operand code of M0.
    pub(crate) m0_code: u32,
    /// The scalar values that one VALU instruction can read.
    pub(crate) constant_bus_limit: u8,
    /// The mnemonics that can read one fewer.
    pub(crate) reduced_bus_mnemonics: &'static [&'static str],
    pub(crate) waitcnt_fields: &'static [WaitField],
    pub(crate) hwreg_layout: HwRegLayout,
    pub buffer_layout: BufferLayout,

    pub(crate) name_set: NameSets,
    pub dialect: Dialect,
    /// The directives after the last function, which keep instruction prefetch inside the program.
    pub end_padding: &'static str,
}

/// The SIMDs that can run the waves of one workgroup, and what they share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkgroupResources {
    pub simd_count: u32,
    pub lds_bytes: u32,
    pub barrier_count: u32,
}

/// The layout of the format prefixes, as in LLVM's `SIEncodingFamily`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EncodingFamily {
    Gfx9,
    Gfx12,
}

impl Subtarget {
    #[inline]
    pub fn has(&self, features: Features) -> bool {
        self.features.contains(features)
    }

    pub fn has_vgpr_banks(&self) -> bool {
        self.vgprs > Banks::REGISTERS_PER_BANK
    }

    pub fn counter(&self, counter: Counter) -> Option<&'static CounterRule> {
        self.counters.iter().find(|rule| rule.counter == counter)
    }
}

impl Arch {
    #[inline]
    pub fn subtarget(self) -> &'static Subtarget {
        &table::SUBTARGETS[self as usize]
    }

    #[inline]
    pub fn has(self, features: Features) -> bool {
        self.subtarget().has(features)
    }
}

impl Target {
    #[inline]
    pub fn subtarget(self) -> &'static Subtarget {
        self.arch.subtarget()
    }

    #[inline]
    pub fn has(self, features: Features) -> bool {
        self.arch.has(features)
    }

    /// The lanes of a wave over those of the default wave size.
    pub(crate) fn get_lane_factor(self) -> u16 {
        (self.wave.lanes() / self.subtarget().default_wave.lanes()).max(1)
    }
}

#[cfg(test)]
mod tests {
    use crate::{Arch, Counter, Features, Target};

    #[test]
    fn each_row_is_at_the_index_of_its_architecture() {
        for arch in Arch::ALL {
            let [major, minor, stepping] = arch.subtarget().version;
            assert_eq!(arch.name(), format!("{arch:?}").to_lowercase());
            assert_eq!(arch.name(), format!("gfx{major}{minor:x}{stepping:x}"));
        }
    }

    #[test]
    fn features_agree_with_the_numbers() {
        for arch in Arch::ALL {
            let subtarget = arch.subtarget();
            assert!(Target::new(arch).with_wave(subtarget.default_wave).is_ok(), "{arch:?}");
            assert_eq!(arch.has(Features::ACCUM_OFFSET), subtarget.agprs > 0, "{arch:?}");
            assert_eq!(
                arch.has(Features::EXPERT_MODE),
                subtarget.counter(Counter::VaVdst).is_some(),
                "{arch:?}"
            );
        }
    }
}
