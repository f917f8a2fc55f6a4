//! Writes the tables that `src/table` includes: rows as bytes, and what they share as Rust.

use std::collections::{BTreeSet, HashMap};

use crate::index;
use crate::operations::{self, Duals};
use crate::properties::Properties;
use crate::table::{Form, Row, Tables, list, value};

pub(crate) fn files(tables: &Tables, properties: &[Properties]) -> Vec<(&'static str, Vec<u8>)> {
    let stems = index::stems(tables);
    let duals = Duals::of(tables, &stems);
    let mut shared = Shared::default();
    let mut forms = HashMap::new();
    let mut rows = Vec::new();
    for (index, (row, properties)) in tables.rows.iter().zip(properties).enumerate() {
        let result = properties.last("result");
        let form =
            *forms.entry((row.form, result)).or_insert_with(|| shared.form(&tables.forms[row.form], result));
        let behaviour = shared.behaviours.add(vec![behaviour(row, properties)]);
        let operation = operations::operation(index, tables, &stems);
        let [x, y] = operations::halves(row, tables, &stems).unwrap_or([duals.half_number(operation), 0]);
        let numbers = [form, behaviour, operation, x, y];
        rows.extend(
            numbers
                .into_iter()
                .flat_map(|number| u16::try_from(number).expect("a 16-bit index").to_le_bytes()),
        );
        rows.extend([row.stem().len() as u8, row.target as u8 | row.wave]);
        rows.extend(shared.name(row.name).to_le_bytes());
        rows.extend(row.word.to_le_bytes());
    }
    let by_name = index::by_name(tables, &stems, |name| shared.name(name));
    let (groups, encodings) = index::by_encoding(tables);
    vec![
        ("rows.bin", rows),
        ("by_name.bin", by_name),
        ("duals.bin", duals.table()),
        ("groups.bin", groups),
        ("by_encoding.bin", encodings),
        ("shared.rs", shared.source().into_bytes()),
        ("names.txt", shared.names.into_bytes()),
    ]
}

#[derive(Default)]
struct Shared {
    names: String,
    name_places: HashMap<String, u32>,
    forms: Pool,
    behaviours: Pool,
    operands: Pool,
    modifiers: Pool,
}

impl Shared {
    /// The name's offset times 256, plus its length.
    fn name(&mut self, name: &str) -> u32 {
        *self.name_places.entry(name.to_owned()).or_insert_with(|| {
            self.names.push_str(name);
            ((self.names.len() - name.len()) << 8 | name.len()) as u32
        })
    }

    fn form(&mut self, form: &Form, result: Option<&str>) -> usize {
        let operands = self.operands.add(form.operands.iter().map(|words| operand(words, result)).collect());
        let modifiers = self.modifiers.add(form.modifiers.iter().map(|text| modifier(text)).collect());
        let is_dual = form.family.starts_with("vopd");
        let second_half =
            form.operands.iter().rposition(|words| is_dual && words[1] == "result").unwrap_or(0);
        self.forms.add(vec![format!(
            "Form::new(Family::{}, Variant::{}, {}, {:#x}, ({operands}, {}), ({modifiers}, {}), {second_half})",
            camel(form.family),
            camel(form.variant),
            form.bytes,
            form.fixed,
            form.operands.len(),
            form.modifiers.len(),
        )])
    }

    fn source(&self) -> String {
        let arrays = [
            ("FORMS", "Form", &self.forms),
            ("BEHAVIOURS", "Behaviour", &self.behaviours),
            ("OPERANDS", "OperandSpec", &self.operands),
            ("MODIFIERS", "ModifierField", &self.modifiers),
        ];
        arrays.map(|(name, element, pool)| pool.source(name, element)).concat()
    }
}

/// An array in which equal runs of elements are stored once.
#[derive(Default)]
struct Pool {
    elements: Vec<String>,
    starts: HashMap<Vec<String>, usize>,
}

impl Pool {
    fn add(&mut self, run: Vec<String>) -> usize {
        *self.starts.entry(run).or_insert_with_key(|run| {
            self.elements.extend_from_slice(run);
            self.elements.len() - run.len()
        })
    }

    /// Each distinct element is a constant of its own, which keeps the array cheap to compile.
    fn source(&self, name: &str, element: &str) -> String {
        let distinct: Vec<_> = self.elements.iter().collect::<BTreeSet<_>>().into_iter().collect();
        let constants = distinct
            .iter()
            .enumerate()
            .map(|(index, text)| format!("const {name}_{index}: {element} = {text};\n"));
        let members = self
            .elements
            .iter()
            .map(|text| format!("{name}_{},", distinct.partition_point(|other| *other < text)));
        let (constants, members): (String, String) = (constants.collect(), members.collect());
        format!("{constants}static {name}: [{element}; {}] = [{members}];\n", self.elements.len())
    }
}

fn operand(words: &[&str], result: Option<&str>) -> String {
    let (coding, place) = words.iter().find_map(|word| word.split_once('@')).unwrap_or(("none", "0:0"));
    let (position, width) = place.split_once(':').expect("a position and a width");
    let mode = result
        .filter(|_| words[1] == "result")
        .map_or_else(|| camel(value(words, "mode").unwrap_or("read")), str::to_owned);
    let bits = ["neg", "abs", "sext", "high", "agpr", "flag"]
        .map(|job| format!("{job}: Bit({})", value(words, job).unwrap_or("255")));
    format!(
        "OperandSpec {{ kind: OperandKind::{}, role: Role::{}, mode: AccessMode::{mode}, bank_slot: {}, count: {}, \
         value: ValueType::{}, takes: {}, coding: Coding::{}, position: {position}, width: {width}, shift: {}, {} }}",
        camel(words[0]),
        camel(words[1]),
        option("BankSlot", value(words, "slot").map(camel).as_deref()),
        value(words, "count").unwrap_or("1"),
        camel(value(words, "type").unwrap_or("i32")),
        flags("Takes", &list(words, "takes")),
        camel(coding),
        value(words, "shift").unwrap_or("0"),
        bits.join(", "),
    )
}

fn modifier(text: &str) -> String {
    let (name, runs) = text.split_once('@').unwrap_or((text, ""));
    let runs = runs.split(',').filter_map(|run| run.split_once(':'));
    let runs: String =
        runs.map(|(position, width)| format!("({}, {width}),", position.replace('_', "255"))).collect();
    let (is_required, is_signed) = (name.ends_with('!'), text.contains("@signed"));
    format!(
        "ModifierField::new(Modifier::{}, &[{runs}], {is_required}, {is_signed})",
        camel(name.trim_end_matches('!'))
    )
}

fn behaviour(row: &Row, properties: &Properties) -> String {
    let merges = properties.all("merges");
    let state = |property| {
        let states =
            properties.all(property).iter().filter(|state| property == "merges" || !merges.contains(state));
        flags("State", &states.copied().collect::<Vec<_>>())
    };
    let memory = properties.last("memory").map_or("None".to_owned(), |kind| {
        format!("Some(MemoryAccess::new(MemoryKind::{kind}, {}))", flags("Spaces", properties.all("space")))
    });
    format!(
        "Behaviour {{ traits: {}, events: {}, control: Control::{}, sync_kind: {}, waits: {}, memory: {memory}, \
         clause: {}, reads: {}, writes: {}, merges: {}, timing: Timing {{ latency: {}, busy: {} }}, \
         tuned: Tuned {{ latency: {}, co_issue: {} }} }}",
        flags("Traits", properties.all("trait")),
        flags("Events", properties.all("event")),
        properties.last("control").unwrap_or("Continue"),
        option("SyncKind", properties.last("sync")),
        option("WaitKind", properties.last("waits").map(|kind| kind.replace('(', "(Counter::")).as_deref()),
        option("ClauseKind", properties.last("clause")),
        state("reads"),
        state("writes"),
        state("merges"),
        row.timing.0,
        row.timing.1,
        properties.last("tuned-latency").unwrap_or("0"),
        properties.last("co-issue").unwrap_or("0xffff"),
    )
}

fn option(kind: &str, variant: Option<&str>) -> String {
    variant.map_or("None".to_owned(), |variant| format!("Some({kind}::{variant})"))
}

fn flags(kind: &str, names: &[&str]) -> String {
    let names: BTreeSet<_> = names.iter().map(|name| name.to_uppercase().replace('-', "_")).collect();
    names.iter().fold(format!("{kind}::empty()"), |all, name| format!("{all}.union({kind}::{name})"))
}

/// `second-result` as `SecondResult`.
fn camel(name: &str) -> String {
    name.split(['-', '_']).map(|part| part[..1].to_uppercase() + &part[1..]).collect()
}
