//! The operands that pack several named fields into one immediate. Each may also be an expression.

use wavesmith_isa::names::{HARDWARE_REGISTERS, MESSAGE_OPERATIONS, MESSAGES, Symbols};
use wavesmith_isa::{Arch, HwReg, OperandKind, WaitField};

use super::digits::{push_arguments, push_decimal, push_hex, push_name, push_str};
use super::written::{eat_call, eat_one_of, expect_one_of, format_one_of, parse_bounded};
use crate::cursor::{Cursor, Parsed};
use crate::environment::Environment;
use crate::expression;

#[rustfmt::skip]
const DELAYS: &[&str] = &[
    "NO_DEP", "VALU_DEP_1", "VALU_DEP_2", "VALU_DEP_3", "VALU_DEP_4", "TRANS32_DEP_1", "TRANS32_DEP_2",
    "TRANS32_DEP_3", "FMA_ACCUM_CYCLE_1", "SALU_CYCLE_1", "SALU_CYCLE_2", "SALU_CYCLE_3",
];
const SKIPS: &[&str] = &["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"];
/// The fields of `s_delay_alu`, with their positions, masks and values.
const DELAY_FIELDS: [(&str, u16, u16, &[&str]); 3] =
    [("instid0", 0, 15, DELAYS), ("instskip", 4, 7, SKIPS), ("instid1", 7, 511, DELAYS)];
const INDEXED_OPERANDS: [&str; 4] = ["SRC0", "SRC1", "SRC2", "DST"];
const VERSIONS: [(&str, u16); 4] =
    [("UC_VERSION_GFX7", 0), ("UC_VERSION_GFX10", 4), ("UC_VERSION_GFX11", 6), ("UC_VERSION_GFX12", 9)];
const VERSION_FLAGS: [(&str, u16); 3] =
    [("UC_VERSION_W64_BIT", 0x2000), ("UC_VERSION_W32_BIT", 0x4000), ("UC_VERSION_MDP_BIT", 0x8000)];
#[rustfmt::skip]
const EXPORT_TARGETS: &[&str] = &[
    "mrt0", "mrt1", "mrt2", "mrt3", "mrt4", "mrt5", "mrt6", "mrt7", "mrtz", "", "", "", "pos0", "pos1", "pos2", "pos3",
    "pos4", "", "", "", "prim", "dual_src_blend0", "dual_src_blend1",
];
const CHANNELS: &[u8; 4] = b"xyzw";

#[inline]
pub(super) fn has_own_syntax(kind: OperandKind) -> bool {
    use OperandKind::*;
    matches!(
        kind,
        Hwreg | Message | WaitAlu | Waitcnt | DelayAlu | Version | GprIndex | Attribute | ExportTarget
    )
}

pub(super) fn parse(kind: OperandKind, cursor: &mut Cursor, environment: &mut Environment) -> Parsed<i64> {
    let mut ahead = *cursor;
    let is_call = ahead.eat_identifier().is_some() && ahead.peek() == b'(';
    match kind {
        OperandKind::Hwreg if eat_call(cursor, "hwreg") => parse_hwreg(cursor, environment),
        OperandKind::Hwreg if cursor.eat(b'{') => parse_hwreg_fields(cursor, environment),
        OperandKind::Message if eat_call(cursor, "sendmsg") => parse_message(cursor, environment),
        OperandKind::GprIndex if eat_call(cursor, "gpr_idx") => parse_indexed_operands(cursor),
        OperandKind::WaitAlu | OperandKind::Waitcnt if is_call => parse_counts(kind, cursor, environment),
        OperandKind::DelayAlu if is_call => parse_delay(cursor),
        OperandKind::Version => parse_version(cursor, environment),
        OperandKind::Attribute => parse_attribute(cursor),
        OperandKind::ExportTarget => expect_one_of(cursor, EXPORT_TARGETS),
        _ => expression::parse_absolute(cursor, environment),
    }
}

/// One of the target's names, or a number up to `max`.
fn parse_name_or_number(
    symbols: Symbols<u8>,
    max: i64,
    cursor: &mut Cursor,
    environment: &mut Environment,
) -> Parsed<i64> {
    let (token, arch) = (cursor.peek_identifier(), environment.target.arch);
    if let Some(value) = symbols.value(token, arch) {
        cursor.advance(token.len());
        return Ok(value.into());
    }
    let help = || {
        format!(
            "{} has {}",
            arch.name(),
            format_one_of(symbols.on(arch).map(|symbol| symbol.0)).replace("one of ", "")
        )
    };
    if symbols.exists_anywhere(token) {
        return Err(cursor
            .create_error(format!("{} does not have `{}`", arch.name(), token.escape_ascii()))
            .with_help(help()));
    }
    parse_bounded(cursor, environment, 0..=max, "the id")
        .map_err(|error| if token.is_empty() { error } else { error.with_help(help()) })
}

fn parse_hwreg(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<i64> {
    let id = parse_name_or_number(HARDWARE_REGISTERS, 63, cursor, environment)?;
    let (mut offset, mut size) = (0, 32);
    if cursor.eat(b',') {
        offset = parse_bounded(cursor, environment, 0..=31, "the offset")?;
        cursor.expect(b',')?;
        size = parse_bounded(cursor, environment, 1..=32, "the size")?;
    }
    cursor.expect(b')')?;
    Ok(HwReg::new(id as u8, offset as u8, size as u8).0.into())
}

/// `{id: 1, offset: 0, size: 2}`.
fn parse_hwreg_fields(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<i64> {
    let mut fields = [0, 0, 32];
    loop {
        let index = expect_one_of(cursor, &["id", "offset", "size"])? as usize;
        cursor.expect(b':')?;
        fields[index] = match index {
            0 => parse_name_or_number(HARDWARE_REGISTERS, 63, cursor, environment)?,
            1 => parse_bounded(cursor, environment, 0..=31, "the offset")?,
            _ => parse_bounded(cursor, environment, 1..=32, "the size")?,
        } as u8;
        if !cursor.eat(b',') {
            cursor.expect(b'}')?;
            return Ok(HwReg::new(fields[0], fields[1], fields[2]).0.into());
        }
    }
}

fn parse_message(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<i64> {
    let arch = environment.target.arch;
    let id = parse_name_or_number(
        MESSAGES,
        (1 << arch.subtarget().dialect.message_id_bits) - 1,
        cursor,
        environment,
    )?;
    let mut value = id;
    if cursor.eat(b',') {
        let mut operations =
            MESSAGE_OPERATIONS.on(arch).filter(|(_, (message, _))| i64::from(*message) == id);
        value |= match operations.find(|(name, _)| cursor.eat_keyword(name)) {
            Some((_, (_, operation))) => operation.into(),
            None => parse_bounded(cursor, environment, 0..=7, "the operation")?,
        } << 4;
        if cursor.eat(b',') {
            value |= parse_bounded(cursor, environment, 0..=3, "the stream")? << 8;
        }
    }
    cursor.expect(b')')?;
    Ok(value)
}

fn parse_indexed_operands(cursor: &mut Cursor) -> Parsed<i64> {
    let mut value = 0;
    while !cursor.eat(b')') {
        if value != 0 {
            cursor.expect(b',')?;
        }
        value |= 1 << expect_one_of(cursor, &INDEXED_OPERANDS)?;
    }
    Ok(value)
}

/// `vmcnt(0) & lgkmcnt(1)`. A name that ends in `_sat` accepts any count.
fn parse_counts(kind: OperandKind, cursor: &mut Cursor, environment: &mut Environment) -> Parsed<i64> {
    let fields = WaitField::all(kind, environment.target.arch);
    let mut value = WaitField::no_wait(fields);
    loop {
        let token = cursor.peek_identifier();
        let saturated = token.strip_suffix(b"_sat").filter(|_| kind == OperandKind::Waitcnt);
        let field = fields.iter().find(|field| field.name.as_bytes() == saturated.unwrap_or(token));
        let field = field.ok_or_else(|| {
            cursor.create_expected_error(&format_one_of(fields.iter().map(|field| field.name)))
        })?;
        cursor.advance(token.len());
        cursor.expect(b'(')?;
        let max = if saturated.is_some() { i64::MAX } else { field.max().into() };
        value = field.set(
            value,
            parse_bounded(cursor, environment, 0..=max, field.name)?.min(field.max().into()) as u8,
        );
        cursor.expect(b')')?;
        if !(cursor.eat(b'&') || cursor.eat(b','))
            && (cursor.is_at_end() || super::exact::is_at_unused_bits(cursor))
        {
            return Ok(value.into());
        }
    }
}

fn parse_delay(cursor: &mut Cursor) -> Parsed<i64> {
    let mut value = 0;
    loop {
        let (_, position, _, names) =
            DELAY_FIELDS[expect_one_of(cursor, &DELAY_FIELDS.map(|field| field.0))? as usize];
        cursor.expect(b'(')?;
        value |= expect_one_of(cursor, names)? << position;
        cursor.expect(b')')?;
        if !cursor.eat(b'|') {
            return Ok(value);
        }
    }
}

fn parse_version(cursor: &mut Cursor, environment: &mut Environment) -> Parsed<i64> {
    let mut value = 0;
    loop {
        value |= match (
            eat_one_of(cursor, &VERSIONS.map(|known| known.0)),
            eat_one_of(cursor, &VERSION_FLAGS.map(|known| known.0)),
        ) {
            (Some(index), None) => VERSIONS[index as usize].1.into(),
            (None, Some(index)) => VERSION_FLAGS[index as usize].1.into(),
            _ => match expression::parse_until_bar(cursor, environment)? {
                wavesmith_ir::Value::Absolute(number) => number,
                wavesmith_ir::Value::Symbolic(_) => {
                    return Err(cursor.create_error("expected a version that is known here"));
                }
            },
        };
        if !cursor.eat(b'|') {
            return Ok(value);
        }
    }
}

/// `attr3.y`.
fn parse_attribute(cursor: &mut Cursor) -> Parsed<i64> {
    let value = match cursor.peek_identifier() {
        [b'a', b't', b't', b'r', digits @ .., b'.', channel] => str::from_utf8(digits)
            .ok()
            .and_then(|digits| digits.parse::<u8>().ok().filter(|&number| number < 64))
            .zip(CHANNELS.iter().position(|known| known == channel)),
        _ => None,
    };
    let (number, channel) =
        value.ok_or_else(|| cursor.create_expected_error("an attribute such as attr0.x"))?;
    cursor.eat_identifier();
    Ok(i64::from(number) << 2 | channel as i64)
}

/// A value with bits outside every field is printed as a number.
pub(super) fn print(kind: OperandKind, value: u16, arch: Arch, out: &mut Vec<u8>) {
    match kind {
        OperandKind::Hwreg => print_hwreg(HwReg(value), arch, out),
        OperandKind::Message => print_message(value, arch, out),
        OperandKind::WaitAlu | OperandKind::Waitcnt => print_counts(WaitField::all(kind, arch), value, out),
        OperandKind::DelayAlu => print_delay(value, out),
        OperandKind::GprIndex if value < 16 => {
            let names: Vec<_> =
                (0..4).filter(|bit| value >> bit & 1 == 1).map(|bit| INDEXED_OPERANDS[bit]).collect();
            push_str(&format!("gpr_idx({})", names.join(",")), out);
        }
        OperandKind::Version if value & 0x1f00 == 0 => {
            match VERSIONS.iter().find(|version| version.1 == value & 0xff) {
                Some((name, _)) => push_str(name, out),
                None => push_decimal((value & 0xff).into(), out),
            }
            for (flag, _) in VERSION_FLAGS.iter().filter(|flag| value & flag.1 != 0) {
                out.push(b'|');
                push_str(flag, out);
            }
        }
        OperandKind::Attribute => {
            push_arguments(&[u32::from(value >> 2)], "attr", out);
            out.extend([b'.', CHANNELS[usize::from(value & 3)]]);
        }
        OperandKind::ExportTarget => push_name(EXPORT_TARGETS, value.into(), out),
        _ => push_hex(value.into(), out),
    }
}

fn print_hwreg(hwreg: HwReg, arch: Arch, out: &mut Vec<u8>) {
    push_str("hwreg(", out);
    match HARDWARE_REGISTERS.name(hwreg.id(), arch) {
        Some(name) => push_str(name, out),
        None => push_decimal(hwreg.id().into(), out),
    }
    if (hwreg.offset(), hwreg.size()) != (0, 32) {
        push_arguments(&[hwreg.offset().into(), hwreg.size().into()], ", ", out);
    }
    out.push(b')');
}

fn print_message(value: u16, arch: Arch, out: &mut Vec<u8>) {
    let id = value as u8 & (u8::MAX >> (8 - arch.subtarget().dialect.message_id_bits));
    let rest = value ^ u16::from(id);
    let (operation, stream) = ((rest >> 4 & 7) as u8, u32::from(rest >> 8));
    let has_operations = MESSAGE_OPERATIONS.on(arch).any(|(_, (message, _))| message == id);
    let operation_name = MESSAGE_OPERATIONS.name((id, operation), arch);
    let has_stream = operation_name.is_some_and(|name| name.starts_with("GS") && operation != 0);
    if rest & !0x370 != 0 || rest != 0 && arch.subtarget().dialect.message_id_bits > 4 {
        return push_decimal(value.into(), out);
    }
    push_str("sendmsg(", out);
    match (MESSAGES.name(id, arch), operation_name) {
        (Some(name), None) if rest == 0 && !has_operations => push_str(name, out),
        (Some(name), Some(operation)) if has_stream || stream == 0 => {
            push_str(&format!("{name}, {operation}"), out);
            push_arguments(&[stream][..usize::from(has_stream)], ", ", out);
        }
        _ => {
            push_decimal(id.into(), out);
            push_arguments(&[operation.into(), stream], ", ", out);
        }
    }
    out.push(b')');
}

fn print_counts(fields: &[WaitField], value: u16, out: &mut Vec<u8>) {
    let no_wait = WaitField::no_wait(fields);
    if value & !no_wait != 0 {
        return push_hex(value.into(), out);
    }
    for (index, field) in
        fields.iter().filter(|field| value == no_wait || field.get(value) != field.max()).enumerate()
    {
        out.extend((index > 0).then_some(b' '));
        push_str(field.name, out);
        push_arguments(&[field.get(value).into()], "(", out);
        out.push(b')');
    }
}

fn print_delay(value: u16, out: &mut Vec<u8>) {
    let fields = DELAY_FIELDS
        .map(|(name, position, mask, names)| (name, usize::from(value >> position & mask), names));
    if value == 0 || fields.iter().any(|&(_, index, names)| index >= names.len()) {
        return push_decimal(value.into(), out);
    }
    for (order, &(name, index, names)) in fields.iter().filter(|field| field.1 != 0).enumerate() {
        for text in [if order == 0 { "" } else { " | " }, name, "(", names[index], ")"] {
            push_str(text, out);
        }
    }
}
