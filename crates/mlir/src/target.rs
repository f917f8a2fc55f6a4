//! The target attributes of a `gpu.module`.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavesmith_isa::{Arch, Target};

use super::scanner::{Error, Parsed, Scanner};
use wavesmith_asm::ReadOptions;

/// By name, a scanner at the value of each attribute alias.
pub(super) type AttributeAliases<'text> = FxHashMap<&'text str, Scanner<'text>>;

/// What a file is compiled for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ModuleTarget {
    pub(super) target: Target,
    /// Those of the attribute, and then those of the options.
    pub(super) features: Vec<String>,
    pub(super) code_object_version: u32,
}

/// A string parameter's value and its location.
type Parameter = (String, Range<usize>);

/// One element of a target list. `O`, `flags` and `link` concern only LLVM and its device libraries.
#[derive(Default)]
struct Attribute {
    location: Range<usize>,
    is_rocdl: bool,
    triple: Option<Parameter>,
    chip: Option<Parameter>,
    features: Option<Parameter>,
    abi: Option<Parameter>,
}

impl ModuleTarget {
    /// The target of code that has no target attribute. `position` is where an error is reported.
    pub(super) fn from_options(options: &ReadOptions, position: usize) -> Parsed<ModuleTarget> {
        Attribute { location: position..position, ..Attribute::default() }.resolve(options)
    }

    /// Parses `[attribute, ...]`. `--arch` selects one attribute, and overrides a list that lacks its chip.
    pub(super) fn parse_list(
        scanner: &mut Scanner,
        aliases: &AttributeAliases,
        options: &ReadOptions,
    ) -> Parsed<Option<ModuleTarget>> {
        scanner.expect("[")?;
        let mut attributes = scanner.parse_list("]", |scanner| Attribute::parse(scanner, aliases))?;
        if let Some(arch) = options.arch {
            attributes.retain(|attribute| {
                attribute.chip.as_ref().is_some_and(|(chip, _)| Arch::parse(chip) == Ok(arch))
            });
        }
        match &attributes[..] {
            [] => Ok(None),
            [attribute] => attribute.resolve(options).map(Some),
            [_, second, ..] => {
                let advice =
                    if options.arch.is_some() { "remove all but one" } else { "select one with --arch" };
                Err(create_error(
                    &second.location,
                    format!("expected one target, found {}: {advice}", attributes.len()),
                ))
            }
        }
    }
}

impl Attribute {
    fn parse(scanner: &mut Scanner, aliases: &AttributeAliases) -> Parsed<Attribute> {
        let start = scanner.position();
        let name = scanner
            .eat_sigil_name(b'#')
            .ok_or_else(|| scanner.create_expected_error("a target attribute"))?;
        let location = start..start + name.len();
        if let Some(&(mut value)) = aliases.get(name) {
            return Ok(Attribute { location, ..Attribute::parse(&mut value, &AttributeAliases::default())? });
        }
        if !name.contains('.') {
            return Err(create_error(&location, format!("undefined attribute alias `{name}`")));
        }
        let mut attribute = Attribute { location, is_rocdl: name == "#rocdl.target", ..Attribute::default() };
        if !attribute.is_rocdl && scanner.peek() == b'<' {
            scanner.skip_token()?;
        } else if scanner.eat("<") {
            scanner.parse_list(">", |scanner| attribute.parse_parameter(scanner))?;
        }
        Ok(attribute)
    }

    fn parse_parameter(&mut self, scanner: &mut Scanner) -> Parsed<()> {
        let start = scanner.position();
        let parameter = match scanner.eat_identifier() {
            Some("triple") => &mut self.triple,
            Some("chip") => &mut self.chip,
            Some("features") => &mut self.features,
            Some("abi") => &mut self.abi,
            Some("O" | "flags" | "link") => return scanner.expect("=").and_then(|()| scanner.skip_token()),
            _ => {
                return Err(scanner.create_error_since(
                    start,
                    "expected `O`, `triple`, `chip`, `features`, `abi`, `flags` or `link`",
                ));
            }
        };
        scanner.expect("=")?;
        let start = scanner.position();
        let value = scanner.eat_string().ok_or_else(|| scanner.create_expected_error("a string"))?;
        *parameter = Some((String::from_utf8_lossy(value).into_owned(), start..start + value.len() + 2));
        Ok(())
    }

    fn resolve(&self, options: &ReadOptions) -> Parsed<ModuleTarget> {
        let arch = match &self.chip {
            Some((chip, location)) => Arch::parse(chip).map_err(|message| create_error(location, message))?,
            None => options.arch.ok_or_else(|| {
                create_error(&self.location, "the file names no target: give one with --arch".to_owned())
            })?,
        };
        if let Some((triple, location)) =
            self.triple.as_ref().filter(|(triple, _)| triple.trim_end_matches('-') != "amdgcn-amd-amdhsa")
        {
            return Err(create_error(
                location,
                format!("expected the triple `amdgcn-amd-amdhsa`, found `{triple}`"),
            ));
        }
        // Version 4 has other hidden arguments.
        let code_object_version = match &self.abi {
            None => 6,
            Some((abi, _)) if abi == "600" => 6,
            Some((abi, _)) if abi == "500" => 5,
            Some((abi, location)) => {
                return Err(create_error(
                    location,
                    format!("expected the ABI version 500 or 600, found `{abi}`"),
                ));
            }
        };
        let stated = self
            .features
            .iter()
            .flat_map(|(list, location)| list.split(',').map(move |feature| (feature, location)));
        let requested = options.features.iter().map(|feature| (feature.as_str(), &self.location));
        let (mut target, mut features) = (Target::new(arch), Vec::new());
        for (feature, location) in stated.chain(requested) {
            target =
                target.with_feature(feature.trim()).map_err(|message| create_error(location, message))?;
            features.push(feature.trim().to_owned());
        }
        Ok(ModuleTarget { target, features, code_object_version })
    }
}

fn create_error(location: &Range<usize>, message: String) -> Error {
    Error { range: location.clone(), message }
}
