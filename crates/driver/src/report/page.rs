//! Reports as a self-contained HTML page. Everything from an input is JSON data, which the page's script inserts
//! only as text.

use serde_json::{Value, json};
use wavesmith_ir::{Function, Inst, Module};
use wavesmith_isa::Traits;

use super::stalls::{get_awaited_name, get_block_labels, get_instruction_text};
use super::{Cause, FunctionReport, Region, Report};

/// The rows of the timeline. An instruction belongs to the first whose traits it has.
const UNITS: [(&str, Traits); 6] = [
    ("Matrix", Traits::MATRIX),
    ("Vector ALU", Traits::VALU),
    ("Scalar ALU", Traits::SALU),
    ("LDS", Traits::DS),
    ("Memory", Traits::VMEM),
    ("Scalar memory", Traits::SMEM),
];

/// Shows the reports side by side. Each comes with the module that it was made from.
pub fn html(reports: &[(&Module, &Report)]) -> String {
    let files: Vec<Value> = reports.iter().map(|(module, report)| serialize_file(module, report)).collect();
    let causes = Cause::ALL.map(|cause| json!({ "key": cause, "name": cause.description() }));
    let data = json!({ "files": files, "units": UNITS.map(|(name, _)| name), "causes": causes });
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        // Without `<`, nothing in the data can end its element or open a comment.
        data = data.to_string().replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"),
        script = concat!(include_str!("charts.js"), include_str!("page.js")),
    )
}

fn serialize_file(module: &Module, report: &Report) -> Value {
    let functions: Vec<Value> =
        report.functions.iter().map(|function| serialize_function(module, function)).collect();
    let name = crate::render::qualify_file_name(&report.file, report.member.as_deref());
    json!({ "name": name, "arch": report.arch, "waveSize": report.wave_size, "functions": functions })
}

/// Columns, with one entry for each instruction, keep the page small and quick to load.
fn serialize_function(module: &Module, report: &FunctionReport) -> Value {
    let function = &module.functions[report.index];
    let line = |inst: &Inst| inst.origin.source().map(|source| module.file_and_line(source).1);
    let unit = |inst: &Inst| {
        UNITS.iter().position(|&(_, traits)| inst.is(traits)).filter(|_| inst.opcode.sync_kind().is_none())
    };
    let labels = function.blocks.iter().zip(get_block_labels(module, function));
    let regions = report.loops.iter().chain(&report.single_pass);
    let pressure = report.resources.as_ref().map_or(&[][..], |resources| &resources.pressure);
    json!({
        "figures": report,
        "occupancyReason": report.resources.as_ref().map(|resources| resources.occupancy.format_reason()),
        "text": Vec::from_iter((0..function.code.len()).map(|position| get_instruction_text(module, function, position))),
        "comment": Vec::from_iter(function.code.iter().map(|inst| get_trailing_comment(module, inst))),
        "line": Vec::from_iter(function.code.iter().map(line)),
        "unit": Vec::from_iter(function.code.iter().map(unit)),
        "labels": Vec::from_iter(labels.filter_map(|(block, label)| Some((block.start, label?)))),
        "pressure": ([0, 1, 2].map(|file| Vec::from_iter(pressure.iter().map(|live| live[file])))),
        "traces": Vec::from_iter(regions.map(|region| serialize_trace(function, region))),
    })
}

fn serialize_trace(function: &Function, region: &Region) -> Value {
    let steps = &region.trace.steps;
    let stalls = steps.iter().zip(region.trace.positions.clone()).filter_map(|(step, position)| {
        Some((
            position,
            step.lost,
            Cause::from_step(function, step)? as u8,
            get_awaited_name(function, step),
            step.producer,
        ))
    });
    json!({
        "first": region.trace.positions.start,
        "reached": Vec::from_iter(steps.iter().map(|step| step.reached)),
        "busy": Vec::from_iter(steps.iter().map(|step| step.busy)),
        "latency": Vec::from_iter(steps.iter().map(|step| step.latency)),
        "stalls": Vec::from_iter(stalls),
        "top": Vec::from_iter(region.stalls.iter().map(|stall| stall.position)),
    })
}

/// The rest of the instruction's line.
fn get_trailing_comment(module: &Module, inst: &Inst) -> String {
    const MAX_LENGTH: u32 = 200;
    let Some(statement) = inst.origin.source().map(|source| module.source.statement(source)) else {
        return String::new();
    };
    let frame_end = module.source.frames[statement.frame as usize].text.end;
    let after =
        module.source.text(statement.end..frame_end.min(statement.end + MAX_LENGTH).max(statement.end));
    let rest = after.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    String::from_utf8_lossy(rest).trim().to_owned()
}
