//! A function's registers and memory, and the occupancy that they allow.

use serde::Serialize;
use wavesmith_check::Prepared;
use wavesmith_ir::Module;
use wavesmith_isa::{Demand, Limit, Setting, Target, Unit};

/// A function's resource usage.
#[derive(Clone, Debug, Serialize)]
pub struct Resources {
    /// What a kernel declares, or what any other function's instructions reach.
    #[serde(flatten)]
    pub registers: Registers,
    /// The maximum register pressure.
    pub peak_live: Option<Registers>,
    /// What the descriptor declares; a launch may ask for more.
    pub lds_bytes: Option<u32>,
    /// For each thread.
    pub scratch_bytes: Option<u32>,
    /// The size that the metadata requires, or else the largest that it allows.
    pub workgroup_size: Option<u32>,
    /// The occupancy that these resources allow.
    pub occupancy: Occupancy,
    /// The live SGPRs, VGPRs and AGPRs before each instruction.
    #[serde(skip)]
    pub(super) pressure: Vec<[u16; 3]>,
}

/// A count for each register file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Registers {
    /// Vector registers, without the accumulators.
    pub vgprs: u16,
    /// Accumulators.
    pub agprs: u16,
    /// Scalar registers.
    pub sgprs: u16,
}

/// The number of waves that can be resident at once.
#[derive(Clone, Debug, Serialize)]
pub struct Occupancy {
    /// On one SIMD.
    pub waves: u16,
    /// The hardware's maximum.
    pub max_waves: u16,
    /// Any of `vgprs`, `sgprs`, `lds` and `workgroup_size`; empty at the hardware's maximum.
    pub limited_by: Vec<&'static str>,
    /// Where vector registers alone are the limit, how many would allow one more wave.
    pub vgprs_for_one_more_wave: Option<u16>,
}

impl Resources {
    pub(super) fn from_function(
        module: &Module,
        index: usize,
        prepared: &Prepared,
        workgroup_size: Option<u32>,
    ) -> Resources {
        let function = prepared.function;
        let kernel = module.source.functions[index].kernel.map(|kernel| &module.kernels[kernel]);
        let setting = |setting| kernel.map(|kernel| kernel.descriptor.get(setting, kernel.target));
        let (registers, vector_registers) = match function.resources {
            Some(declared) => {
                let vgprs = declared.accum_offset.unwrap_or(u16::MAX).min(declared.next_free_vgpr);
                let agprs = declared.next_free_vgpr - vgprs;
                (Registers { vgprs, agprs, sgprs: declared.next_free_sgpr }, declared.next_free_vgpr)
            }
            None => {
                let reached = count_used_registers(prepared);
                (
                    reached,
                    reached.vgprs.next_multiple_of(if reached.agprs > 0 { 4 } else { 1 }) + reached.agprs,
                )
            }
        };
        let usage = Demand {
            vector_registers,
            sgprs: registers.sgprs,
            lds_bytes: setting(Setting::GroupSegmentSize).unwrap_or(0),
            workgroup_size,
        };
        let pressure = wavesmith_passes::register_pressure(function).unwrap_or_default();
        let peak = |file: usize| pressure.iter().map(|live| live[file]).max();
        Resources {
            registers,
            peak_live: peak(0).zip(peak(1)).zip(peak(2)).map(|((sgprs, vgprs), agprs)| Registers {
                vgprs,
                agprs,
                sgprs,
            }),
            lds_bytes: setting(Setting::GroupSegmentSize),
            scratch_bytes: setting(Setting::PrivateSegmentSize),
            workgroup_size: usage.workgroup_size,
            occupancy: Occupancy::from_usage(function.target, usage),
            pressure,
        }
    }
}

impl Occupancy {
    fn from_usage(target: Target, usage: Demand) -> Occupancy {
        let (file, limits) = (target.register_file(), target.wave_limits(usage));
        let waves = limits.iter().map(|&(_, waves)| waves).fold(file.max_waves, u16::min);
        let binding = limits.iter().filter(|&&(_, limit)| limit == waves && waves < file.max_waves);
        let binding: Vec<Limit> = binding.map(|&(limit, _)| limit).collect();
        let name = |limit: &Limit| match limit {
            Limit::Vgprs => "vgprs",
            Limit::Sgprs => "sgprs",
            Limit::Lds => "lds",
            Limit::WorkgroupSize => "workgroup_size",
        };
        Occupancy {
            waves,
            max_waves: file.max_waves,
            limited_by: binding.iter().map(name).collect(),
            vgprs_for_one_more_wave: (binding == [Limit::Vgprs]).then(|| file.budget(waves + 1)),
        }
    }
}

fn count_used_registers(prepared: &Prepared) -> Registers {
    let mut reached = Registers::default();
    for access in (0..prepared.code.len()).flat_map(|position| &prepared.accesses[position]) {
        let (count, file_start) = match access.units.first {
            unit if unit >= Unit::FIRST_AGPR => (&mut reached.agprs, Unit::FIRST_AGPR.0),
            unit if unit.is_vector() => (&mut reached.vgprs, Unit::FIRST_VGPR.0),
            unit if unit.0 < prepared.function.target.subtarget().sgprs => (&mut reached.sgprs, 0),
            _ => continue,
        };
        *count = (access.units.indices().end as u16 - file_start).max(*count);
    }
    reached
}
