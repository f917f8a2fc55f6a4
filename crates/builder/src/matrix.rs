//! Matrix instructions, chosen by their types and shape: MFMA on one target, WMMA on another.

use std::fmt::Write;

use wavesmith_isa::{Arch, Modifier, Opcode};

use crate::value::Arguments;
use crate::{AssemblyWriter, Result, Value};

/// The formats of up to 8 bits, by their number in an encoding, each with rocisa's names for it.
const NARROW_FORMATS: [(&str, &[&str]); 5] =
    [("fp8", &["F8"]), ("bf8", &["BF8", "B8"]), ("fp6", &["F6"]), ("bf6", &["BF6", "B6"]), ("fp4", &["F4"])];

pub(crate) fn write_instruction(writer: &mut AssemblyWriter, arguments: Arguments) -> Result {
    let input = get_type_name(arguments, "instType")?;
    let formats = find_narrow_formats(input);
    let opcode = select_opcode(writer.target.arch, arguments, input, formats)?;
    writer.start_line(opcode.stem());
    let addend = ["metadata", "acc2", "acc2_imm"].into_iter().find(|name| !arguments.get(name).is_none());
    let scales = ["mxsa", "mxsb"].into_iter().filter(|name| !arguments.get(name).is_none());
    for name in ["acc", "a", "b", addend.unwrap_or("acc")].into_iter().chain(scales) {
        writer.add_value(arguments.get(name))?;
    }
    writer.text.push_str(arguments.get("vop3").as_text());
    if let Some(formats) = formats.filter(|_| opcode.stem().ends_with("f8f6f4")) {
        write_formats(writer, opcode, formats);
    }
    write_scales(writer, opcode, arguments)?;
    for (name, modifier) in [("reuseA", Modifier::MatrixAReuse), ("reuseB", Modifier::MatrixBReuse)] {
        if arguments.get_flag(name)? {
            writer.add_modifier(modifier.name());
        }
    }
    // `neg_lo` marks integer inputs as signed.
    if arguments.get_flag("neg")? || input == "I8" && opcode.stem().ends_with("iu8") {
        writer.add_modifier("neg_lo:[1,1]");
    }
    Ok(())
}

fn get_type_name<'a>(arguments: Arguments<'a>, name: &str) -> Result<&'a str> {
    let value = arguments.get(name);
    value
        .as_text()
        .strip_prefix("INST_")
        .ok_or_else(|| format!("`{name}` must be an InstType, not `{value}`"))
}

/// Those of A and B, as indices of [`NARROW_FORMATS`].
fn find_narrow_formats(input: &str) -> Option<[usize; 2]> {
    let (a, b) = input.split_once('_').unwrap_or((input, input));
    let index = |name| NARROW_FORMATS.iter().position(|format| format.1.contains(&name));
    Some([index(a)?, index(b)?])
}

fn select_opcode(
    arch: Arch,
    arguments: Arguments,
    input: &str,
    formats: Option<[usize; 2]>,
) -> Result<Opcode> {
    let (m, n, k, blocks) = match arguments.get("variant") {
        Value::List(shape) if matches!(shape.len(), 3 | 4) => {
            (shape[0], shape[1], shape[2], *shape.get(3).unwrap_or(&1))
        }
        other => return Err(format!("`variant` must be [m, n, k, blocks], not `{other}`")),
    };
    let pair = formats.map(|[a, b]| [NARROW_FORMATS[a].0, NARROW_FORMATS[b].0].join("_"));
    let inputs: &[&str] = match (pair.as_deref(), input) {
        (Some("fp4_fp4"), _) => &["f4", "f8f6f4"],
        (Some(pair), _) => &[pair, "f8f6f4"],
        (None, "I8") => &["i8", "iu8"],
        (None, "U8") => &["iu8"],
        (None, _) => &[input],
    };
    let result = get_type_name(arguments, "accType")?;
    let scale_block = match arguments.get_integer("block")? {
        0 | 32 => "",
        16 => "16",
        block => return Err(format!("`block` must be 16 or 32, not {block}")),
    };
    let mut mnemonic = String::with_capacity(48);
    for (base_mnemonic, input) in arguments
        .class
        .base_mnemonics
        .rsplit('|')
        .flat_map(|base_mnemonic| inputs.iter().map(move |input| (base_mnemonic, input)))
    {
        mnemonic.clear();
        _ = write!(mnemonic, "{base_mnemonic}{scale_block}_{result}_{m}x{n}x{k}_");
        if blocks > 1 {
            _ = write!(mnemonic, "{blocks}b_");
        }
        mnemonic.push_str(input);
        mnemonic.make_ascii_lowercase();
        if let Some(opcode) = Opcode::named(arch, &mnemonic) {
            return Ok(opcode);
        }
    }
    Err(format!("{} has no such {m}x{n}x{k} instruction from {input} to {result}", arch.name()))
}

fn write_formats(writer: &mut AssemblyWriter, opcode: Opcode, [a, b]: [usize; 2]) {
    if opcode.modifier_field(Modifier::MatrixAFmt).is_some() {
        let [a, b] = [a, b].map(|format| NARROW_FORMATS[format].0.to_uppercase());
        writer.add_modifier(format_args!("matrix_a_fmt:MATRIX_FMT_{a} matrix_b_fmt:MATRIX_FMT_{b}"));
    } else {
        writer.add_modifier(format_args!("cbsz:{a} blgp:{b}"));
    }
}

fn write_scales(writer: &mut AssemblyWriter, opcode: Opcode, arguments: Arguments) -> Result {
    for (name, modifier) in [("mxScaleASel", Modifier::MatrixAScale), ("mxScaleBSel", Modifier::MatrixBScale)]
    {
        match arguments.get_integer(name)? {
            0 => {}
            row => writer.add_modifier(format_args!("{}:MATRIX_SCALE_ROW{row}", modifier.name())),
        }
    }
    for (name, modifier) in
        [("mxScaleAType", Modifier::MatrixAScaleFmt), ("mxScaleBType", Modifier::MatrixBScaleFmt)]
    {
        let format = match arguments.get(name) {
            Value::None => continue,
            _ => match get_type_name(arguments, name)? {
                "E8" | "F32" => continue,
                "F8" => "E4M3",
                "E5M3" => "E5M3",
                other => return Err(format!("{} does not accept a scale of type {other}", opcode.stem())),
            },
        };
        writer.add_modifier(format_args!("{}:MATRIX_SCALE_FMT_{format}", modifier.name()));
    }
    Ok(())
}
