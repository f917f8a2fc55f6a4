//! An operation's operands in assembly syntax, without those that assembly leaves implicit.

use std::borrow::Cow;

use wavesmith_isa::WaveSize;

use super::instruction::Mnemonic;
use super::names::is_numeric;
use super::syntax::Operation;
use super::token::Token;
use crate::stir::dialect;
use wavesmith_asm::cursor::Parsed;

pub(super) struct Operand<'text> {
    pub(super) text: Cow<'text, [u8]>,
    /// Set if it may name a block.
    pub(super) name: Option<Token<'text>>,
}

impl<'text> Operand<'text> {
    pub(super) fn new(text: impl Into<Cow<'text, [u8]>>) -> Operand<'text> {
        Operand { text: text.into(), name: None }
    }

    /// Whether it is a register that StinkyTofu may list beside an instruction's own operands.
    fn is_state(&self) -> bool {
        *self.text == *b"m0" || self.text.starts_with(b"vcc") || self.text.starts_with(b"exec")
    }

    fn wrap(&mut self, before: &str, after: &str) {
        *self = Operand::new([before.as_bytes(), &self.text, after.as_bytes()].concat());
    }
}

/// Fills `operands` in assembly order, and returns the number of results.
pub(super) fn collect_operands<'text>(
    operation: &Operation<'text>,
    mnemonic: &Mnemonic,
    wave: WaveSize,
    operands: &mut Vec<Operand<'text>>,
) -> Parsed<usize> {
    let add = |tokens: &[Token<'text>], operands: &mut Vec<Operand<'text>>| -> Parsed<()> {
        for token in tokens {
            if is_assembly_syntax(token.raw) {
                operands.push(Operand::new(token.raw));
            } else if parse_memory_token(token).is_none()
                && !(token.raw.starts_with(b"SCC") && parse_register(token.raw).is_some())
            {
                operands.push(translate_operand(token, operation, wave)?);
            }
        }
        Ok(())
    };
    operands.clear();
    add(&operation.results, operands)?;
    while operands.len() > mnemonic.max_results && operands.pop_if(|last| last.is_state()).is_some() {}
    let count = operands.len();
    add(&operation.sources, operands)?;
    while operands.len() > mnemonic.max_operands {
        let (results, sources) = operands.split_at(count);
        let is_implied =
            |source: &Operand| source.is_state() || results.iter().any(|result| result.text == source.text);
        let Some(implied) = sources.iter().rposition(is_implied) else { break };
        operands.remove(count + implied);
    }
    if operation.has_key("true16") || operation.has_key("vop3") {
        let (results, sources) = operands.split_at_mut(count);
        for (role, operands) in [("dst", results), ("src", sources)] {
            for (index, operand) in operands.iter_mut().enumerate() {
                apply_operand_modifiers(operand, role, index, operation)?;
            }
        }
    }
    Ok(count)
}

/// Applies `mod.true16` and `mod.vop3` to one operand.
fn apply_operand_modifiers(
    operand: &mut Operand,
    role: &str,
    index: usize,
    operation: &Operation,
) -> Parsed<()> {
    let names_operand =
        |field: &[u8]| field.strip_prefix(role.as_bytes()) == Some(&[b'0'.wrapping_add(index as u8)]);
    let (mut is_negated, mut is_absolute) = (false, false);
    for attribute in &operation.attributes {
        match (attribute.key.raw, attribute.field.raw.split_at_checked(4)) {
            (b"true16", _) if names_operand(attribute.field.raw) => match attribute.value.parse_integer()? {
                -1i8 => {}
                0 => operand.wrap("", ".l"),
                1 => operand.wrap("", ".h"),
                _ => return Err(attribute.value.create_error("expected -1, 0 or 1")),
            },
            (b"vop3", Some((b"neg_", operand_name))) if names_operand(operand_name) => {
                is_negated = attribute.value.parse_boolean()?
            }
            (b"vop3", Some((b"abs_", operand_name))) if names_operand(operand_name) => {
                is_absolute = attribute.value.parse_boolean()?
            }
            _ => {}
        }
    }
    if is_absolute {
        operand.wrap("abs(", ")");
    }
    match operand.text.first() {
        _ if !is_negated => {}
        Some(letter) if letter.is_ascii_alphabetic() => operand.wrap("-", ""),
        _ => operand.wrap("neg(", ")"),
    }
    Ok(())
}

/// Whether it is an unmodified register or a decimal number, as nearly all operands are.
#[inline]
fn is_assembly_syntax(operand: &[u8]) -> bool {
    match operand {
        [b'v' | b's' | b'a', b'[', range @ .., b']'] => {
            range.contains(&b':') && range.iter().all(|&byte| byte.is_ascii_digit() || byte == b':')
        }
        [b'v' | b's' | b'a' | b'0'..=b'9', digits @ ..] if !digits.is_empty() => is_numeric(digits),
        digit => is_numeric(digit),
    }
}

fn translate_operand<'text>(
    token: &Token<'text>,
    operation: &Operation,
    wave: WaveSize,
) -> Parsed<Operand<'text>> {
    let text = token.to_bytes();
    if text.iter().any(|byte| matches!(byte, b'\n' | b'\r')) {
        return Err(token.create_error("an operand cannot contain a line break"));
    }
    let (sign, unsigned) = token.raw.split_at(usize::from(token.raw.starts_with(b"-")));
    let Some((class, index)) = parse_register(unsigned) else {
        let name = (!is_numeric(&text)).then_some(*token);
        let text = match count_trailing_zeros(&text) {
            0 if text.starts_with(b"hwreg") => dialect::add_hwreg_sizes(&text).into_owned().into(),
            0 => text,
            zeros => text[..text.len() - zeros].to_vec().into(),
        };
        return Ok(Operand { text, name });
    };
    let is_range = index.contains(&b':');
    let (class, suffix): (&[u8], &[&[u8]]) = match class {
        b"vcc" | b"exec" if is_range || wave == WaveSize::Wave64 => (class, &[]),
        b"vcc" | b"exec" if operation.is_set(class, "setHi")? => (class, &[b"_hi"]),
        b"vcc" | b"exec" => (class, &[b"_lo"]),
        b"vcc_lo" | b"vcc_hi" | b"exec_lo" | b"exec_hi" => (class, &[]),
        _ => {
            let class = if matches!(class, b"acc" | b"AGPR") { b"a" } else { class };
            (class, if is_range { &[b"[", index, b"]"] } else { &[index] })
        }
    };
    Ok(Operand::new(match (sign, suffix) {
        ([], []) => Cow::from(class),
        _ => [sign, class].iter().chain(suffix).copied().flatten().copied().collect(),
    }))
}

/// The number of redundant trailing zeros of a float such as `1.500000`, and 0 for any other text.
fn count_trailing_zeros(number: &[u8]) -> usize {
    let signs = number.iter().take_while(|&&byte| byte == b'-').count();
    let whole = number[signs..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    match &number[signs + whole..] {
        [b'.', first, rest @ ..] if first.is_ascii_digit() && is_numeric(rest) => {
            rest.iter().rev().take_while(|&&digit| digit == b'0').count()
        }
        _ => 0,
    }
}

/// The class and the index of `v7`, `v 7`, `v[7]` or `v[4:7]`.
fn parse_register(operand: &[u8]) -> Option<(&[u8], &[u8])> {
    let (class, index) =
        operand.split_at(operand.iter().position(|next| matches!(next, b'0'..=b'9' | b' ' | b'['))?);
    let index = match index.trim_ascii_start() {
        [b'[', inner @ .., b']'] => inner,
        index => index,
    };
    let is_index = !index.is_empty() && index.iter().all(|byte| matches!(byte, b'0'..=b'9' | b':' | b' '));
    let is_class = matches!(class, b"v" | b"s" | b"a" | b"m" | b"acc" | b"AGPR" | b"SCC" | b"LDS")
        || matches!(class, b"vcc" | b"vcc_lo" | b"vcc_hi" | b"exec" | b"exec_lo" | b"exec_hi");
    (is_index && is_class).then_some((class, index))
}

/// The memory token that an `LDS3` operand stands for.
#[inline]
pub(super) fn parse_memory_token(operand: &Token) -> Option<u32> {
    operand
        .raw
        .starts_with(b"LDS")
        .then(|| str::from_utf8(parse_register(operand.raw)?.1).ok()?.parse().ok())?
}
