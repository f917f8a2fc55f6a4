//! The top level: aliases, modules and functions, and the assembly file around their code.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::assembly::Assembly;
use super::function;
use super::scanner::{Error, Parsed, Scanner};
use super::signature::Signature;
use super::target::{AttributeAliases, ModuleTarget};
use super::types::{Aliases, Type};
use super::{MAX_ERRORS, MAX_NESTING};
use wavesmith_asm::ReadOptions;
use wavesmith_asm::limits::MAX_EXPANSION;
use wavesmith_lower::{self as lower, KernelHeader};

struct File<'text, 'options> {
    scanner: Scanner<'text>,
    options: &'options ReadOptions,
    target: Option<ModuleTarget>,
    attribute_aliases: AttributeAliases<'text>,
    aliases: Aliases<'text>,
    names: FxHashSet<&'text str>,
    code: Assembly,
    kernels: Vec<KernelHeader>,
    /// Parallel to `kernels`.
    kernel_origins: Vec<Range<usize>>,
    errors: Vec<Error>,
}

pub(super) fn lower_file(text: &[u8], options: &ReadOptions) -> Result<(Assembly, ModuleTarget), Vec<Error>> {
    let mut file = File {
        scanner: Scanner::new(text),
        options,
        target: None,
        attribute_aliases: AttributeAliases::default(),
        aliases: Aliases::default(),
        names: FxHashSet::default(),
        code: Assembly::default(),
        kernel_origins: Vec::new(),
        kernels: Vec::new(),
        errors: Vec::new(),
    };
    match file.parse_items().and_then(|()| file.resolve_target(0)) {
        Ok(target) if file.errors.is_empty() => return Ok((file.build_assembly(&target), target)),
        Ok(_) => {}
        Err(error) => file.errors.push(error),
    }
    file.errors.retain(|error| !error.message.is_empty());
    Err(file.errors)
}

impl<'text> File<'text, '_> {
    fn parse_items(&mut self) -> Parsed<()> {
        let mut open_modules = 0;
        while (open_modules > 0 || !self.scanner.is_at_end()) && self.errors.len() < MAX_ERRORS {
            let start = self.scanner.position();
            if open_modules > 0 && self.scanner.eat("}") {
                open_modules -= 1;
            } else if let Some(name) = self.scanner.eat_sigil_name(b'!') {
                self.scanner.expect("=")?;
                let aliased = Type::parse(&mut self.scanner, &self.aliases)?;
                self.aliases.insert(name, aliased);
            } else if let Some(name) = self.scanner.eat_sigil_name(b'#') {
                self.define_attribute_alias(name)?;
            } else {
                match function::parse_operation_name(&mut self.scanner)? {
                    "module" | "builtin.module" | "gpu.module" if open_modules == MAX_NESTING => {
                        return Err(self.scanner.create_error_since(
                            start,
                            format!("modules nest more than {MAX_NESTING} deep"),
                        ));
                    }
                    "module" | "builtin.module" | "gpu.module" => {
                        self.parse_module_header()?;
                        open_modules += 1;
                    }
                    "gpu.func" | "func.func" => self.lower_function(start)?,
                    name => {
                        return Err(self
                            .scanner
                            .create_error_since(start, function::format_unsupported(name)));
                    }
                }
            }
            self.scanner.skip_location()?;
        }
        Ok(())
    }

    fn define_attribute_alias(&mut self, name: &'text str) -> Parsed<()> {
        self.scanner.expect("=")?;
        self.attribute_aliases.insert(name, self.scanner);
        self.scanner.skip_token()?;
        while !self.scanner.starts_line() && !self.scanner.is_at_end() {
            self.scanner.skip_token()?;
        }
        Ok(())
    }

    fn parse_module_header(&mut self) -> Parsed<()> {
        self.scanner.eat_sigil_name(b'@');
        if self.scanner.peek() == b'<' {
            self.scanner.skip_token()?;
        }
        if self.scanner.peek() == b'[' {
            self.parse_target_list(self.scanner)?;
            self.scanner.skip_token()?;
        }
        if self.scanner.eat_keyword("attributes") {
            for (_, value) in
                self.scanner.parse_attributes()?.into_iter().filter(|(name, _)| *name == b"targets")
            {
                self.parse_target_list(value)?;
            }
        }
        self.scanner.expect("{")
    }

    /// A file becomes one code object, so all of its modules must agree on the target.
    fn parse_target_list(&mut self, mut scanner: Scanner) -> Parsed<()> {
        let start = scanner.position();
        let Some(target) = ModuleTarget::parse_list(&mut scanner, &self.attribute_aliases, self.options)?
        else {
            return Ok(());
        };
        let earlier = self.target.get_or_insert_with(|| target.clone());
        if (earlier.target, earlier.code_object_version) != (target.target, target.code_object_version) {
            let message = format!(
                "this target differs from that of the code before it, {}: a file can have only one",
                earlier.target.id()
            );
            return Err(scanner.create_error_since(start, message));
        }
        Ok(())
    }

    fn resolve_target(&mut self, position: usize) -> Parsed<ModuleTarget> {
        let target =
            self.target.take().map_or_else(|| ModuleTarget::from_options(self.options, position), Ok)?;
        Ok(self.target.insert(target).clone())
    }

    fn lower_function(&mut self, start: usize) -> Parsed<()> {
        let signature = Signature::parse(&mut self.scanner, &self.aliases)?;
        if self.scanner.peek() != b'{' {
            return Ok(());
        }
        let name = signature.name;
        if !self.names.insert(name) {
            return Err(Error { range: signature.range, message: format!("`@{name}` is defined twice") });
        }
        let context = function::Context {
            target: self.resolve_target(start)?.target,
            aliases: &self.aliases,
            index: self.names.len(),
        };
        let (body, kernel) =
            function::lower_function(&mut self.scanner, &signature, &context, &mut self.errors)?;
        let alignment = if kernel.is_some() { 8 } else { 2 };
        let end = format!(".Lfunction_end{}", context.index);
        let binding = if signature.is_private { String::new() } else { format!("\t.globl {name}\n") };
        let origin = &signature.range;
        self.code.push_lines(
            &format!("{binding}\t.p2align {alignment}\n\t.type {name},@function\n{name}:\n"),
            origin,
        );
        self.code.append(body);
        self.code.push_lines(&format!("{end}:\n\t.size {name}, {end}-{name}\n"), origin);
        if let Some(kernel) = kernel {
            self.code.push_lines(&kernel.format_descriptor().to_string(), origin);
            self.kernels.push(kernel);
            self.kernel_origins.push(origin.clone());
        }
        if self.code.text.len() > MAX_EXPANSION {
            let message = format!("the file lowers to more than {} MiB of assembly", MAX_EXPANSION >> 20);
            return Err(Error { range: signature.range, message });
        }
        Ok(())
    }

    fn build_assembly(self, &ModuleTarget { target, code_object_version, .. }: &ModuleTarget) -> Assembly {
        let id = target.id();
        let head = format!(
            "\t.amdgcn_target \"{id}\"\n\t.amdhsa_code_object_version {code_object_version}\n\t.text\n"
        );
        let (mut assembly, mut origin) = (Assembly::default(), &(0..0));
        assembly.push_lines(&head, origin);
        assembly.append(self.code);
        assembly.push_lines(target.arch.subtarget().end_padding, origin);
        let mut kernel_origins = self.kernel_origins.iter();
        for line in lower::format_metadata(target, &self.kernels).to_string().split_inclusive('\n') {
            if line.starts_with("  - .name:") {
                origin = kernel_origins.next().unwrap_or(origin);
            }
            assembly.push_lines(line, origin);
        }
        assembly
    }
}
