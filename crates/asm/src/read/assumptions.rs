//! What the reader assumes until the text states otherwise.

use wavesmith_ir::{Evaluator, Function, FunctionKind, Inst, SourceId, Value};
use wavesmith_isa::{Arch, Target, Unit, WaveSize};

use super::code_buffer::CodeBuffer;
use super::{Halt, Reader};
use crate::ReadOptions;
use crate::cursor::{Cursor, Parsed};

/// The maximum number of passes over the text before its sizes must reach a fixed point.
const MAX_PASSES: u32 = 8;
const UNKNOWN_WAVE: &str = "its wave size is unknown; pass --mattr=+wavefrontsize32 or +wavefrontsize64";

#[derive(Clone)]
pub(super) struct Assumptions {
    pub(super) target: Target,
    /// Whether the target came from the options or the text, and is not a default.
    target_is_known: bool,
    pub(super) target_was_needed: bool,
    pub(super) is_llvm_24: bool,
    /// The text has stated its target, or its wave size.
    has_stated_target: bool,
    has_stated_wave: bool,
    /// The values, in order, of the sizes that are defined after their use.
    guesses: Vec<i64>,
    guessed: Vec<Value>,
    needs_rereading: bool,
    pass_count: u32,
}

impl Assumptions {
    pub(super) fn new(options: &ReadOptions) -> Result<Assumptions, String> {
        let target = match options.arch {
            // The file may yet name a target that has these features.
            Some(arch) => create_target(arch, &options.features).unwrap_or(Target::new(arch)),
            None => Target::new(Arch::ALL[0]),
        };
        Ok(Assumptions {
            target,
            target_is_known: options.arch.is_some(),
            target_was_needed: false,
            is_llvm_24: false,
            has_stated_target: false,
            has_stated_wave: false,
            guesses: Vec::new(),
            guessed: Vec::new(),
            needs_rereading: false,
            pass_count: 1,
        })
    }
}

fn create_target<'a>(arch: Arch, features: impl IntoIterator<Item = &'a String>) -> Result<Target, String> {
    features.into_iter().try_fold(Target::new(arch), |target, feature| target.with_feature(feature.trim()))
}

/// Whether `code` assembles in both wave sizes, and names the high dword of a mask, which only wave64 reads implicitly.
fn depends_on_wave_size(target: Target, code: &[Inst]) -> bool {
    let names_high_mask = |inst: &Inst| {
        let mut registers = inst.registers().map(|(_, register)| register.units());
        registers.any(|units| units.overlaps(Unit::VCC_HI.alone()) || units.overlaps(Unit::EXEC_HI.alone()))
    };
    target.has_both_wave_sizes()
        && code.iter().all(|inst| inst.opcode.exists_in(WaveSize::Wave64))
        && code.iter().any(names_high_mask)
}

impl Reader<'_> {
    /// `.amdgcn_target`.
    pub(super) fn declare_target(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.position();
        let id = String::from_utf8_lossy(cursor.parse_quoted()?);
        let target = Target::parse_id(&id)
            .and_then(|(arch, features)| create_target(arch, self.options.features.iter().chain(&features)));
        let assumptions = &mut self.assumptions;
        let assumed = assumptions.target;
        assumptions.target_is_known = true;
        assumptions.is_llvm_24 = id.starts_with("amdgpu");
        let target = match target {
            Ok(target) if assumptions.has_stated_wave => Target { wave: assumed.wave, ..target },
            Ok(target) => target,
            Err(message) => {
                assumptions.has_stated_target = true;
                self.abort(self.base + start as u32..self.base + cursor.token_end() as u32, message);
                return Ok(());
            }
        };
        if std::mem::replace(&mut assumptions.has_stated_target, true) && target != assumed {
            return Err(cursor.create_error_since(start, format!("the target is already {}", assumed.id())));
        }
        self.assume_target(target);
        Ok(())
    }

    /// `.amdhsa_wavefront_size32`.
    pub(super) fn declare_wave_size(&mut self, wave: WaveSize) -> Result<(), String> {
        let assumed = self.assumptions.target;
        // Each function is compared with its descriptor instead.
        if !self.annotations.wave_sizes.is_empty() {
            return Ok(());
        }
        if wave != assumed.wave && self.options.get_wave_size().is_some() {
            return Err("the wave size conflicts with --mattr".to_owned());
        }
        if std::mem::replace(&mut self.assumptions.has_stated_wave, true) && wave != assumed.wave {
            return Err("the kernels of one file must have the same wave size".to_owned());
        }
        self.assume_target(assumed.with_wave(wave)?);
        Ok(())
    }

    /// The comment `wavesmith: wave(32)`, `wave(64)` or `wave(unknown)`, which applies to the code after it.
    pub(super) fn annotate_wave_size(&mut self, argument: &[u8]) -> Result<(), &'static str> {
        let wave = match argument.split_inclusive(|&byte| byte == b')').next() {
            Some(b"(32)") => Some(WaveSize::Wave32),
            Some(b"(64)") => Some(WaveSize::Wave64),
            Some(b"(unknown)") => self.options.get_wave_size(),
            _ => return Err("expected `wavesmith: wave(32)`, `wave(64)` or `wave(unknown)`"),
        };
        let target = self.environment.target;
        let default_wave = target.subtarget().default_wave;
        self.environment.target = target
            .with_wave(wave.unwrap_or(default_wave))
            .map_err(|_| "the target does not have this wave size")?;
        self.annotations.wave_sizes.push((SourceId(self.source.statements.len() as u32), wave));
        Ok(())
    }

    /// Gives `function` the wave size that is annotated at its code.
    pub(super) fn apply_wave_annotation(&mut self, function: &mut Function, buffer: &CodeBuffer) {
        let annotations = &self.annotations.wave_sizes;
        let get_source = |inst: Option<&Inst>| inst?.origin.source();
        let first = get_source(buffer.code.first()).or(buffer.markers.last().map(|marker| marker.source));
        let Some(first) = first else { return };
        if annotations.is_empty() {
            let is_stated = self.assumptions.has_stated_wave || self.options.get_wave_size().is_some();
            if !is_stated
                && function.kind != FunctionKind::Kernel
                && depends_on_wave_size(function.target, &buffer.code)
            {
                function.opaque = Some((first, UNKNOWN_WAVE.to_owned()));
            }
            return;
        }
        let get_wave = |source: SourceId| {
            let preceding = &annotations[..annotations.partition_point(|&(from, _)| from <= source)];
            preceding.last().map_or(Some(self.assumptions.target.wave), |&(_, wave)| wave)
        };
        match get_wave(first) {
            wave if buffer
                .code
                .iter()
                .filter_map(|inst| inst.origin.source())
                .any(|at| get_wave(at) != wave) =>
            {
                self.report_on(
                    first,
                    format!("`wavesmith: wave` changes the wave size within `{}`", function.name),
                )
            }
            Some(wave) if function.kind == FunctionKind::Kernel && wave != function.target.wave => {
                let (name, expected, found) = (&function.name, function.target.wave.lanes(), wave.lanes());
                self.report_on(
                    first,
                    format!("the descriptor of `{name}` selects wave{expected}, but its code is wave{found}"),
                )
            }
            Some(wave) => function.target.wave = wave,
            None => {
                function.target.wave = function.target.subtarget().default_wave;
                function.opaque = Some((first, UNKNOWN_WAVE.to_owned()));
            }
        }
    }

    fn assume_target(&mut self, target: Target) {
        if target != self.assumptions.target {
            self.assumptions.target = target;
            self.assumptions.needs_rereading = true;
            self.halt = Some(Halt::Abort);
        }
    }

    /// The value of a size, which may be defined further on.
    pub(super) fn evaluate_size(&mut self, value: Value) -> i64 {
        self.create_layout_evaluator().absolute(value).unwrap_or_else(|_| {
            let Assumptions { guesses, guessed, .. } = &mut self.assumptions;
            guessed.push(value);
            guesses.resize(guesses.len().max(guessed.len()), 0);
            guesses[guessed.len() - 1]
        })
    }

    pub(super) fn create_layout_evaluator(&self) -> Evaluator<'_> {
        Evaluator::with_layout(&self.environment.symbols, self.environment.target.arch)
    }

    /// The assumptions for another pass, if those of this one were wrong.
    pub(super) fn revise_assumptions(&mut self) -> Result<Option<Assumptions>, String> {
        // The end of the text ends any `wavesmith: wave` annotation.
        self.environment.target.wave = self.assumptions.target.wave;
        if self.halt != Some(Halt::Abort) {
            self.adopt_raw_descriptor();
        }
        if self.halt != Some(Halt::Abort) {
            let values: Result<Vec<i64>, _> = self
                .assumptions
                .guessed
                .iter()
                .map(|&value| self.create_layout_evaluator().absolute(value))
                .collect();
            let values = values.map_err(|_| "the size of a `.fill`, `.space` or `.org` is never defined")?;
            self.assumptions.needs_rereading = !self.assumptions.guesses.starts_with(&values);
            self.assumptions.guesses = values;
        }
        let assumptions = &self.assumptions;
        if !assumptions.target_is_known && (assumptions.target_was_needed || self.diagnostics.is_empty()) {
            return Err("the file names no target: add `.amdgcn_target`, or give --arch".to_owned());
        }
        if !assumptions.needs_rereading {
            if !assumptions.has_stated_target {
                create_target(assumptions.target.arch, &self.options.features)?;
            }
            return Ok(None);
        }
        if assumptions.pass_count == MAX_PASSES {
            return Err("the size of a `.fill`, `.space` or `.org` depends on itself".to_owned());
        }
        let pass_count = assumptions.pass_count + 1;
        Ok(Some(Assumptions {
            guessed: Vec::new(),
            needs_rereading: false,
            pass_count,
            ..assumptions.clone()
        }))
    }
}
