//! Finds uses of registers that the kernel descriptor does not allocate.

use std::ops::Range;

use wavesmith_isa::{Features, Traits, Unit};

use super::{Finding, Fix, Severity, rule};
use crate::Prepared;

/// Flat scratch and the XNACK mask, which are allocated on top of the declared count.
const RESERVED_SGPRS: u16 = 4;

/// The registers of one file that lie beyond the descriptor.
struct UndeclaredRange {
    units: Range<usize>,
    declared: String,
    severity: Severity,
}

/// Reports the first violation in each register file.
pub(super) fn check_resources(prepared: &Prepared, findings: &mut Vec<Finding>) {
    let Some(resources) = prepared.function.resources else { return };
    let vgprs = resources
        .accum_offset
        .map_or(resources.next_free_vgpr, |offset| offset.min(resources.next_free_vgpr));
    let (agprs, sgprs) = (resources.next_free_vgpr - vgprs, resources.next_free_sgpr);
    let create_range = |first: Unit, count: u16, end: usize, file: &str, severity| UndeclaredRange {
        units: first.index() + usize::from(count)..end,
        declared: format!("declares {count} {file}"),
        severity,
    };
    // Where the wave has all SGPRs anyway, a wrong count misleads tools but not the hardware.
    let subtarget = prepared.function.target.subtarget();
    let severity = |is_error: bool| if is_error { Severity::Error } else { Severity::Warning };
    let scalar_severity =
        severity(subtarget.has(Features::SGPR_ALLOCATION) && sgprs + RESERVED_SGPRS < subtarget.sgprs);
    // VGPRs past `accum_offset` are the AGPRs under another name, which is harmless while those are unused.
    let uses_agprs = || {
        (0..prepared.code.len())
            .flat_map(|position| &prepared.accesses[position])
            .any(|access| access.units.first >= Unit::FIRST_AGPR)
    };
    let allocated =
        (Unit::FIRST_VGPR.index() + usize::from(resources.next_free_vgpr)).min(Unit::FIRST_AGPR.index());
    let mut files = vec![
        create_range(
            Unit::FIRST_VGPR,
            vgprs,
            allocated,
            "VGPRs before its AGPRs",
            severity(agprs > 0 && uses_agprs()),
        ),
        create_range(
            Unit::FIRST_VGPR,
            resources.next_free_vgpr,
            Unit::FIRST_AGPR.index(),
            "VGPRs",
            Severity::Error,
        ),
        create_range(Unit::FIRST_AGPR, agprs, Unit::COUNT, "AGPRs", Severity::Error),
        create_range(Unit(0), sgprs, subtarget.sgprs.into(), "SGPRs", scalar_severity),
    ];
    if !resources.reserves_vcc {
        let units = Unit::VCC_LO.index()..Unit::VCC_HI.index() + 1;
        files.push(UndeclaredRange {
            units,
            declared: "does not reserve VCC".into(),
            severity: scalar_severity,
        });
    }
    let mut is_undeclared = [false; Unit::COUNT];
    for unit in files.iter().flat_map(|file| file.units.clone()) {
        is_undeclared[unit] = true;
    }
    // A trap handler may read any register, but needs none.
    for position in (0..prepared.code.len()).filter(|&position| !prepared.code[position].is(Traits::TRAP)) {
        for access in &prepared.accesses[position] {
            let last = access.units.indices().end - 1;
            if !is_undeclared[last] {
                continue;
            }
            let Some(file) = files.iter().find(|file| file.units.contains(&last)) else { continue };
            is_undeclared[file.units.clone()].fill(false);
            let register = access.units.first.max(Unit(file.units.start as u16));
            let message = format!("{register} is used, but the kernel descriptor {}", file.declared);
            let finding = rule::REGISTER_LIMIT.create_finding(
                position,
                message,
                Fix::Rebuild("declare it in the descriptor"),
            );
            findings.push(Finding { severity: file.severity, ..finding.with_cause(None, Some(register)) });
        }
    }
}
