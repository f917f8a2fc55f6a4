//! Splits an instruction's text into its mnemonic, operands and modifiers, and formats single tokens.

use std::borrow::Cow;
use std::io::Write;

use smallvec::SmallVec;
use wavesmith_isa::{HwReg, Opcode, OperandKind, Traits};

use wavesmith_asm::lines::Comments;
use wavesmith_asm::number;

#[derive(Default)]
pub(super) struct InstructionParts<'text> {
    pub(super) mnemonic: &'text str,
    pub(super) operands: SmallVec<&'text str, 8>,
    pub(super) modifiers: SmallVec<&'text str, 8>,
}

impl<'text> InstructionParts<'text> {
    /// One for each half of a dual instruction, else one. Operands with no comma between them stay together.
    pub(super) fn split(text: &'text str, opcode: Opcode) -> SmallVec<InstructionParts<'text>, 2> {
        text.split("::").map(|half| InstructionParts::split_half(half.trim(), opcode)).collect()
    }

    fn split_half(text: &'text str, opcode: Opcode) -> InstructionParts<'text> {
        let mut parts = InstructionParts::default();
        let (mut start, mut depth, mut is_modifier) = (0, 0, false);
        for (at, byte) in text.bytes().enumerate().chain([(text.len(), b',')]) {
            depth +=
                i32::from(matches!(byte, b'(' | b'[' | b'{')) - i32::from(matches!(byte, b')' | b']' | b'}'));
            if depth > 0 && at < text.len() || !matches!(byte, b',' | b' ' | b'\t') {
                continue;
            }
            let opens_modifier = starts_with_modifier(text.get(at + 1..).unwrap_or_default(), opcode);
            let token = text[start..at].trim();
            if parts.mnemonic.is_empty() {
                parts.mnemonic = token;
            } else if byte == b',' || opens_modifier {
                let list = if is_modifier { &mut parts.modifiers } else { &mut parts.operands };
                list.extend((!token.is_empty()).then_some(token));
            } else {
                continue;
            }
            (start, is_modifier) = ((at + 1).min(text.len()), is_modifier || opens_modifier);
        }
        parts
    }
}

fn starts_with_modifier(text: &str, opcode: Opcode) -> bool {
    let (name, rest) =
        text.split_at(text.bytes().take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_').count());
    let is_flag = || {
        opcode.modifiers().iter().any(|field| field.modifier.name() == name && field.width <= 1)
            || opcode.traits().contains(Traits::DPP) && name.ends_with("_mirror")
    };
    !name.is_empty()
        && (rest.starts_with(':') || (rest.is_empty() || rest.starts_with([' ', '\t', ','])) && is_flag())
}

pub(super) fn strip_comments(statement: &[u8]) -> Cow<'_, str> {
    if !statement.contains(&b'/') {
        return String::from_utf8_lossy(statement);
    }
    let (mut text, mut from) = (Vec::new(), 0);
    for comment in Comments::from_token_end(statement, 0) {
        text.extend_from_slice(&statement[from..comment.start]);
        from = comment.end;
    }
    text.extend_from_slice(&statement[from..]);
    String::from_utf8_lossy_owned(text).into()
}

/// How many of the opcode's first operands `.stir` writes before the `=`.
pub(super) fn count_results(opcode: Opcode) -> usize {
    let sets_register = opcode.traits().contains(Traits::SET_HWREG);
    opcode
        .operands()
        .iter()
        .take_while(|spec| spec.mode.writes() || sets_register && spec.kind == OperandKind::Hwreg)
        .count()
}

/// StinkyTofu accepts gfx9's combined wait instruction on every target, and splits it.
pub(super) fn is_combined_wait(mnemonic: &[u8]) -> bool {
    let opcode = wavesmith_isa::Arch::ALL
        .into_iter()
        .find_map(|arch| wavesmith_isa::Candidates::of(arch, mnemonic)?.next());
    opcode
        .is_some_and(|opcode| opcode.operands().first().is_some_and(|spec| spec.kind == OperandKind::Waitcnt))
}

pub(super) fn parse_integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
    let (value, length) = number::parse_integer(digits).ok()?;
    (length == digits.len()).then_some(value.wrapping_mul(sign))
}

/// By number, with no whitespace, and with no offset or size that is the default.
pub(super) fn format_hwreg(hwreg: HwReg) -> String {
    match (hwreg.id(), hwreg.offset(), hwreg.size()) {
        (id, 0, 32) => format!("hwreg({id})"),
        (id, offset, 32) => format!("hwreg({id},{offset})"),
        (id, offset, size) => format!("hwreg({id},{offset},{size})"),
    }
}

/// The comment that gives an instruction these memory tokens, if there are any.
pub(super) fn write_tokens(tokens: impl IntoIterator<Item = u32>, out: &mut Vec<u8>) {
    for (index, token) in tokens.into_iter().enumerate() {
        write!(out, "{}{token}", if index == 0 { " // st.token:" } else { "," })
            .expect("writing to a `Vec` cannot fail");
    }
}

/// A comment without its memory tokens; `None` if it had nothing else.
pub(super) fn strip_tokens(comment: &[u8]) -> Option<Cow<'_, [u8]>> {
    const PREFIX: &[u8] = b"st.token:";
    let Some(start) = memchr::memmem::find(comment, PREFIX) else { return Some(comment.into()) };
    let (before, list) = (&comment[..start], &comment[start + PREFIX.len()..]);
    let after = &list[list.iter().take_while(|byte| b"0123456789, ".contains(byte)).count()..];
    let rest = [before, after.strip_prefix(b"//").unwrap_or(after)].concat();
    let rest = rest.trim_ascii_end().strip_suffix(b"//").unwrap_or(&rest).trim_ascii_end();
    (!wavesmith_asm::lines::get_comment_body(rest).is_empty()).then(|| rest.to_vec().into())
}
