//! The parts of AMD's machine-readable ISA that describe operands.

use std::ops::Range;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use roxmltree::{Document, Node};
use rustc_hash::FxHashMap;

use crate::tools::output_of;

pub(super) struct Specification {
    /// By lower-case mnemonic or alias.
    pub instructions: FxHashMap<String, Vec<Encoding>>,
}

/// One encoding of one instruction.
#[derive(Clone)]
pub(super) struct Encoding {
    /// Such as `VOP2_VOP_DPP16`.
    pub name: String,
    pub operands: Vec<Operand>,
    pub is_branch: bool,
}

#[derive(Clone)]
pub(super) struct Operand {
    /// The field's name and its bits in the encoding, unless the operand is implied.
    pub field: Option<(String, Range<u32>)>,
    /// Such as `OPR_VGPR`.
    pub kind: String,
    pub bit_count: u32,
    /// It has a bit for each lane, whatever `bit_count` says.
    pub is_lane_mask: bool,
    pub is_input: bool,
    pub is_output: bool,
}

impl Specification {
    pub(super) fn read_file(path: &Path) -> anyhow::Result<Specification> {
        let text = String::from_utf8(output_of(Command::new("xz").arg("-dc").arg(path))?)?;
        let document = Document::parse(&text)?;
        let mut fields = FxHashMap::default();
        for encoding in list_elements(document.root(), "Encoding") {
            for field in list_elements(encoding, "Field") {
                let offset: u32 = get_text(field, "BitOffset")?.parse()?;
                let bits = offset..offset + get_text(field, "BitCount")?.parse::<u32>()?;
                fields.insert((get_text(encoding, "EncodingName")?, get_text(field, "FieldName")?), bits);
            }
        }
        let mut instructions = FxHashMap::default();
        for instruction in list_elements(document.root(), "Instruction") {
            let is_set = |flag| get_text(instruction, flag).is_ok_and(|value| value == "TRUE");
            let is_branch = is_set("IsBranch") || is_set("IsProgramTerminator");
            let mut encodings = Vec::new();
            for encoding in list_elements(instruction, "InstructionEncoding") {
                let name = get_text(encoding, "EncodingName")?;
                let read_operand = |operand: Node| {
                    let field = get_text(operand, "FieldName").ok();
                    anyhow::Ok(Operand {
                        field: field
                            .and_then(|field| Some((field.to_owned(), fields.get(&(name, field))?.clone()))),
                        kind: get_text(operand, "OperandType")?.to_owned(),
                        bit_count: get_text(operand, "OperandSize")?.parse()?,
                        is_lane_mask: get_text(operand, "DataFormatName")? == "FMT_NUM_M64",
                        is_input: operand.attribute("Input") == Some("true"),
                        is_output: operand.attribute("Output") == Some("true"),
                    })
                };
                let operands =
                    list_elements(encoding, "Operand").map(read_operand).collect::<Result<_, _>>()?;
                encodings.push(Encoding { name: name.to_owned(), operands, is_branch });
            }
            // The first name is the instruction's own, and outranks another's alias.
            for (index, name) in list_elements(instruction, "InstructionName").enumerate() {
                let name = name.text().unwrap_or_default().to_lowercase();
                if index == 0 || !instructions.contains_key(&name) {
                    instructions.insert(name, encodings.clone());
                }
            }
        }
        Ok(Specification { instructions })
    }
}

fn list_elements<'a, 'input>(
    node: Node<'a, 'input>,
    tag: &'static str,
) -> impl Iterator<Item = Node<'a, 'input>> {
    node.descendants().filter(move |descendant| descendant.has_tag_name(tag))
}

fn get_text<'a>(node: Node<'a, '_>, tag: &'static str) -> anyhow::Result<&'a str> {
    list_elements(node, tag)
        .next()
        .and_then(|element| element.text())
        .with_context(|| format!("expected a <{tag}> element"))
}
