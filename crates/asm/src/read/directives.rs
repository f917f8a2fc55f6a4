//! Dispatches each directive to the module that parses it.

use wavesmith_ir::{Binding, Severity, StatementKind, Visibility};

use super::conditionals::Test;
use super::{Halt, PendingDiagnostic, Reader, data, expansion};
use crate::cursor::{Cursor, Parsed};
use crate::expression;

/// The directives that affect only debuggers and linkers' heuristics. They stay in the text.
const IGNORED_DIRECTIVES: &[&str] = &[
    ".ident",
    ".addrsig",
    ".addrsig_sym",
    ".no_dead_strip",
    ".line",
    ".loc_label",
    ".cg_profile",
    ".extern",
    ".version",
    ".amd_amdgpu_isa",
];

const CALL_FRAME_DIRECTIVES: &[&str] = &[
    "sections",
    "startproc",
    "endproc",
    "def_cfa",
    "def_cfa_offset",
    "adjust_cfa_offset",
    "def_cfa_register",
    "offset",
    "rel_offset",
    "val_offset",
    "personality",
    "lsda",
    "remember_state",
    "restore_state",
    "same_value",
    "restore",
    "escape",
    "return_column",
    "signal_frame",
    "undefined",
    "register",
    "window_save",
    "label",
];

/// The suggestions for a misspelt directive.
const COMMON_DIRECTIVES: &[&str] = &[
    ".amdgcn_target",
    ".amdhsa_code_object_version",
    ".amdhsa_kernel",
    ".end_amdhsa_kernel",
    ".amdgpu_metadata",
    ".end_amdgpu_metadata",
    ".text",
    ".rodata",
    ".section",
    ".globl",
    ".protected",
    ".type",
    ".size",
    ".p2align",
    ".set",
    ".macro",
    ".endm",
    ".rept",
    ".endr",
    ".irp",
    ".if",
    ".ifdef",
    ".ifndef",
    ".else",
    ".elseif",
    ".endif",
    ".include",
    ".byte",
    ".short",
    ".long",
    ".quad",
    ".fill",
    ".ascii",
];

impl Reader<'_> {
    /// Parses the directive `token`, which is at `start` and which `cursor` has just consumed.
    pub(super) fn parse_directive(&mut self, token: &[u8], start: usize, cursor: &mut Cursor) -> Parsed<()> {
        let mut buffer = [0; 64];
        let name = &mut buffer[..token.len().min(64)];
        name.copy_from_slice(&token[..name.len()]);
        name.make_ascii_lowercase();
        match &*name {
            b".loc" => self.skip_directive(StatementKind::DebugLine, cursor),
            b".file" => self.skip_directive(StatementKind::DebugFile, cursor),
            b".set" | b".equ" => self.parse_set(true, cursor),
            b".equiv" => self.parse_set(false, cursor),

            b".globl" | b".global" => {
                self.declare_symbols(cursor, |symbol| symbol.binding = Some(Binding::Global))
            }
            b".local" => self.declare_symbols(cursor, |symbol| symbol.binding = Some(Binding::Local)),
            b".weak" => self.declare_symbols(cursor, |symbol| symbol.binding = Some(Binding::Weak)),
            b".internal" => self.declare_symbols(cursor, |symbol| symbol.visibility = Visibility::Internal),
            b".hidden" => self.declare_symbols(cursor, |symbol| symbol.visibility = Visibility::Hidden),
            b".protected" => self.declare_symbols(cursor, |symbol| symbol.visibility = Visibility::Protected),
            b".type" => self.parse_symbol_type(cursor),
            b".size" => self.parse_symbol_size(cursor),
            b".comm" | b".common" => self.parse_common(false, cursor),
            b".lcomm" => self.parse_common(true, cursor),
            b".amdgpu_lds" => self.parse_lds_variable(cursor),

            b".text" | b".data" | b".rodata" | b".bss" => self.parse_standard_section(name, cursor),
            b".section" => self.parse_section(false, cursor),
            b".pushsection" => self.parse_section(true, cursor),
            b".popsection" => {
                self.sections.pop_section().map_err(|message| cursor.create_error_since(start, message))
            }
            b".previous" => {
                self.sections.swap_sections().map_err(|message| cursor.create_error_since(start, message))
            }
            b".subsection" => self.parse_subsection(cursor),

            b".elseif" => self.enter_next_branch(Test::from_name(b".if"), start, cursor),
            b".else" => self.enter_next_branch(None, start, cursor),
            b".endif" => self.close_condition(start, cursor),
            b".macro" => self.define_macro(start, cursor),
            b".purgem" => self.purge_macro(cursor),
            b".exitm" | b".endm" | b".endmacro" => self.exit_macro(start, cursor),
            b".rept" | b".rep" => self.parse_repeat(start, cursor),
            b".irp" | b".irpc" => self.parse_repeat_over(name == b".irpc", start, cursor),
            b".endr" => {
                Err(cursor.create_error_since(start, "`.endr` without a matching `.rept`, `.irp` or `.irpc`"))
            }
            b".include" => self.parse_include(cursor),

            b".amdgcn_target" => self.declare_target(cursor),
            b".amdhsa_code_object_version" => self.parse_code_object_version(cursor),
            b".amdhsa_kernel" => self.open_kernel(start, cursor),
            b".end_amdhsa_kernel" => self.close_kernel(start, cursor),
            b".amdgpu_metadata" => self.read_metadata(start, cursor),
            b".amdgpu_info" => expansion::take_body(cursor, start, &[], &[".end_amdgpu_info"]).map(drop),
            name if name.starts_with(b".amdhsa_") => self.parse_kernel_setting(name, start, cursor),
            name => match Test::from_name(name) {
                Some(test) => self.open_condition(test, cursor),
                None => self
                    .parse_data_directive(name, cursor)
                    .unwrap_or_else(|| self.parse_control_directive(name, start, cursor)),
            },
        }
    }

    /// The directives that control the reader itself, and those that it ignores.
    fn parse_control_directive(&mut self, name: &[u8], start: usize, cursor: &mut Cursor) -> Parsed<()> {
        match name {
            b".altmacro" | b".noaltmacro" => self.expander.is_alternate = name == b".altmacro",
            b".macros_on" | b".macros_off" => self.expander.is_off = name == b".macros_off",
            b".end" => self.halt = Some(Halt::End),
            b".err" | b".error" | b".abort" => return self.emit_user_message(Severity::Error, start, cursor),
            b".warning" | b".print" => return self.emit_user_message(Severity::Note, start, cursor),
            _ if is_ignored(name) => return self.skip_directive(StatementKind::Directive, cursor),
            _ => {
                let error =
                    cursor.create_error_since(start, format!("unknown directive `{}`", name.escape_ascii()));
                return Err(error.with_suggestion(name, COMMON_DIRECTIVES.iter().copied()));
            }
        }
        Ok(())
    }

    fn skip_directive(&mut self, kind: StatementKind, cursor: &mut Cursor) -> Parsed<()> {
        self.set_kind(kind);
        cursor.take_rest();
        Ok(())
    }

    fn emit_user_message(&mut self, severity: Severity, start: usize, cursor: &mut Cursor) -> Parsed<()> {
        let range = self.to_source_range(start..cursor.token_end());
        let message = match cursor.peek() {
            b'"' => data::parse_string(cursor)?,
            _ => {
                cursor.take_rest();
                [b"reached `", cursor.get_consumed_since(start), b"`"].concat()
            }
        };
        self.add_diagnostic(PendingDiagnostic {
            severity,
            range,
            message: String::from_utf8_lossy_owned(message),
            help: None,
        });
        Ok(())
    }

    fn parse_code_object_version(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        match expression::parse_absolute(cursor, &mut self.environment)? {
            version @ 4..=6 => self.code_object_version = version as u8,
            version => {
                return Err(cursor.create_error_since(
                    start,
                    format!("expected code object version 4, 5 or 6, found {version}"),
                ));
            }
        }
        Ok(())
    }
}

fn is_ignored(name: &[u8]) -> bool {
    let is_among = |names: &[&str], name: &[u8]| names.iter().any(|known| known.as_bytes() == name);
    match name.strip_prefix(b".cfi_") {
        Some(rest) => rest.starts_with(b"llvm_") || is_among(CALL_FRAME_DIRECTIVES, rest),
        None => is_among(IGNORED_DIRECTIVES, name),
    }
}
