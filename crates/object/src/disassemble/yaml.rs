//! Prints metadata as YAML that reads back as the same MessagePack.

use rmpv::Value;
use wavesmith_ir::Node;

use wavesmith_asm::parse_metadata_scalar;

pub(super) fn format_document(document: &Value) -> String {
    let mut out = String::new();
    write_block(document, 0, &mut out);
    out
}

/// Continues the current line, and indents later ones by `indentation`.
fn write_block(value: &Value, indentation: usize, out: &mut String) {
    let indent = |index: usize, out: &mut String| {
        out.extend(std::iter::repeat_n(' ', if index == 0 { 0 } else { indentation }))
    };
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                indent(index, out);
                out.push_str("- ");
                write_block(item, indentation + 2, out);
            }
        }
        Value::Map(entries) if !entries.is_empty() => {
            for (index, (key, item)) in entries.iter().enumerate() {
                indent(index, out);
                out.push_str(&format_scalar(key));
                let is_nested = item.as_array().is_some_and(|items| !items.is_empty())
                    || item.as_map().is_some_and(|entries| !entries.is_empty());
                out.push_str(if is_nested { ":\n" } else { ": " });
                out.extend(std::iter::repeat_n(' ', if is_nested { indentation + 2 } else { 0 }));
                write_block(item, indentation + 2, out);
            }
        }
        _ => {
            out.push_str(&format_scalar(value));
            out.push('\n');
        }
    }
}

fn format_scalar(value: &Value) -> String {
    match value {
        Value::Boolean(_) | Value::Integer(_) => value.to_string(),
        Value::F32(number) => format!("!float {number:?}"),
        Value::F64(number) => format!("!float {number:?}"),
        Value::String(text) => format_string(&String::from_utf8_lossy(text.as_bytes())),
        Value::Array(_) => "[]".to_owned(),
        Value::Map(_) => "{}".to_owned(),
        Value::Nil | Value::Binary(_) | Value::Ext(..) => "!nil ''".to_owned(),
    }
}

/// Double quotes also hide `;` and `//` from the assembler.
fn format_string(text: &str) -> String {
    let tag = if matches!(parse_metadata_scalar(text, None), Node::String(_)) { "" } else { "!str " };
    let is_unquoted = text.starts_with(|first: char| first.is_ascii_alphanumeric() || "._".contains(first))
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-$".contains(&byte))
        && text != "...";
    if is_unquoted {
        return format!("{tag}{text}");
    }
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    });
    format!("{tag}\"{}\"", escaped.collect::<String>())
}
