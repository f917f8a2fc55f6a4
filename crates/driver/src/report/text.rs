//! A report for the terminal.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

use super::{FunctionReport, Occupancy, Place, Region, Registers, Report, Resources, Stall};
use crate::render::{escape_control_characters, qualify_file_name};

const MAX_SHOWN_STALLS: usize = 5;

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let name = qualify_file_name(&self.file, self.member.as_deref());
        writeln!(out, "{}: {}, wave{}", escape_control_characters(&name), self.arch, self.wave_size)?;
        if self.functions.is_empty() {
            writeln!(out, "  no code")?;
        }
        self.functions.iter().try_for_each(|function| write_function(function, &self.file, out))
    }
}

fn write_function(function: &FunctionReport, file: &str, out: &mut Formatter) -> fmt::Result {
    let FunctionReport { kind, name, instructions, code_bytes, .. } = function;
    writeln!(
        out,
        "\n{kind} {}: {instructions} instructions, {code_bytes} bytes",
        escape_control_characters(name)
    )?;
    function
        .not_analysed
        .iter()
        .try_for_each(|reason| writeln!(out, "  not analysed: {}", escape_control_characters(reason)))?;
    function.resources.iter().try_for_each(|resources| write!(out, "{resources}"))?;
    for region in &function.loops {
        let label = region
            .label
            .as_ref()
            .map_or(String::new(), |label| format!(" {}", escape_control_characters(label)));
        write!(out, "\n  loop{label}, lines {} to {}: ", region.line, region.last_line)?;
        write_region(region, "modelled cycles per iteration", file, out)?;
    }
    match &function.single_pass {
        Some(region) if function.loops.is_empty() => {
            write!(out, "\n  no loop: ")?;
            write_region(region, "modelled cycles from top to bottom", file, out)
        }
        _ => Ok(()),
    }
}

impl Display for Resources {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "  registers  {}", self.registers)?;
        self.peak_live.iter().try_for_each(|live| write!(out, "; live at most: {live}"))?;
        if let Some((lds, scratch)) = self.lds_bytes.zip(self.scratch_bytes) {
            write!(out, "\n  memory     {lds} bytes of LDS, {scratch} bytes of scratch a thread")?;
        }
        writeln!(
            out,
            "\n  occupancy  {} of {} waves a SIMD, {}",
            self.occupancy.waves,
            self.occupancy.max_waves,
            self.occupancy.format_reason()
        )
    }
}

impl Display for Registers {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let agprs = if self.agprs > 0 { format!("{} AGPRs, ", self.agprs) } else { String::new() };
        write!(out, "{} VGPRs, {agprs}{} SGPRs", self.vgprs, self.sgprs)
    }
}

impl Occupancy {
    pub(super) fn format_reason(&self) -> String {
        let display_name = |limit: &&str| match *limit {
            "vgprs" => "VGPRs",
            "sgprs" => "SGPRs",
            "lds" => "LDS",
            _ => "the workgroup size",
        };
        let limits = self.limited_by.iter().map(display_name).collect::<Vec<_>>().join(" and ");
        match self.vgprs_for_one_more_wave {
            _ if limits.is_empty() => "the hardware's limit".to_owned(),
            Some(budget) => format!("limited by {limits} ({budget} would give {})", self.waves + 1),
            None => format!("limited by {limits}"),
        }
    }
}

fn write_region(region: &Region, unit: &str, file: &str, out: &mut Formatter) -> fmt::Result {
    let Region { modelled_cycles, floor, instructions, .. } = *region;
    let ratio = f64::from(modelled_cycles) / f64::from(floor.max(1));
    writeln!(out, "{modelled_cycles} {unit}, {ratio:.2} times the floor of {floor}")?;
    write!(out, "    work     {instructions} instructions")?;
    if region.matrix_cycles > 0 {
        write!(
            out,
            "; matrix unit busy for {} cycles ({:.0}%)",
            region.matrix_cycles,
            100.0 * region.matrix_use
        )?;
    }
    let mut lost: Vec<_> = region.lost_cycles.iter().collect();
    lost.sort_by_key(|&(_, cycles)| Reverse(cycles));
    for (index, (cause, cycles)) in lost.into_iter().enumerate() {
        write!(out, "{}{cycles} {}", if index == 0 { "\n    stalled  " } else { ", " }, cause.description())?;
    }
    writeln!(out)?;
    region.stalls.iter().take(MAX_SHOWN_STALLS).try_for_each(|stall| write_stall(stall, file, out))
}

fn write_stall(stall: &Stall, file: &str, out: &mut Formatter) -> fmt::Result {
    let Stall { modelled_cycles, place: location, .. } = stall;
    writeln!(
        out,
        "    {modelled_cycles:>7}  {}: {}",
        format_location(location, file),
        escape_control_characters(&location.instruction)
    )?;
    write!(out, "             {}", stall.cause.description())?;
    stall.waits_for.iter().try_for_each(|awaited| write!(out, " ({awaited})"))?;
    if let Some(producer) = &stall.producer {
        let mnemonic = producer.instruction.split(' ').next().unwrap_or_default();
        write!(out, ", from {}: {}", format_location(producer, file), escape_control_characters(mnemonic))?;
    }
    writeln!(out)
}

fn format_location(location: &Place, main_file: &str) -> String {
    match location.address {
        Some(address) => format!("{address:#x}"),
        None if location.file == main_file => format!("line {}", location.line),
        None => format!("{}:{}", escape_control_characters(&location.file), location.line),
    }
}
