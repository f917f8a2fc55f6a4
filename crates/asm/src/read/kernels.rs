//! `.amdhsa_kernel` blocks. Their values may be defined later, so they are evaluated at the end.

use wavesmith_ir::{Binding, Content, Kernel, SourceId, SymbolId, SymbolKind, Value, Visibility};
use wavesmith_isa::{Descriptor, Feature, Setting, Target, WaveSize};

use super::{Reader, symbols};
use crate::cursor::{Cursor, Parsed};
use crate::expression;

pub(super) struct KernelBlock {
    symbol: SymbolId,
    start: SourceId,
    settings: Vec<(Setting, Value, SourceId)>,
    /// A setting in it could not be read.
    has_errors: bool,
    end: Option<SourceId>,
}

impl Reader<'_> {
    pub(super) fn open_kernel(&mut self, start: usize, cursor: &mut Cursor) -> Parsed<()> {
        self.assumptions.target_was_needed = true;
        let name_start = cursor.position();
        let name = symbols::parse_name(cursor)?;
        let (symbol, source) = (self.environment.symbols.intern(name), self.get_current_statement());
        let content = Content::Descriptor(self.kernels.len() as u32);
        self.kernels.push(KernelBlock {
            symbol,
            start: source,
            settings: Vec::new(),
            has_errors: false,
            end: None,
        });

        let descriptor = self.intern_undefined_symbol(&[name, b".kd"].concat(), name_start)?;
        self.define_label(descriptor);
        let symbols = &mut self.environment.symbols;
        let (binding, visibility) = (symbols[symbol].binding, symbols[symbol].visibility);
        let entry = &mut symbols[descriptor];
        (entry.binding, entry.visibility) = (binding.or(Some(Binding::Local)), visibility);
        (entry.kind, entry.size) = (SymbolKind::Object, Some(Value::Absolute(Descriptor::SIZE as i64)));
        // The descriptor's distance to the code must be known when it is linked.
        if visibility == Visibility::Default {
            symbols[symbol].visibility = Visibility::Protected;
        }
        self.sections
            .add_content(content, Descriptor::SIZE as u64, source)
            .map_err(|message| cursor.create_error_since(start, message))
    }

    pub(super) fn close_kernel(&mut self, start: usize, cursor: &Cursor) -> Parsed<()> {
        let source = self.get_current_statement();
        self.get_open_block(start, cursor)?.end = Some(source);
        Ok(())
    }

    pub(super) fn parse_kernel_setting(
        &mut self,
        name: &[u8],
        start: usize,
        cursor: &mut Cursor,
    ) -> Parsed<()> {
        let result = self.add_setting(name, start, cursor);
        self.get_open_block(start, cursor)?.has_errors |= result.is_err();
        result
    }

    fn add_setting(&mut self, name: &[u8], start: usize, cursor: &mut Cursor) -> Parsed<()> {
        let arch = self.environment.target.arch;
        let setting = Setting::from_name(name).ok_or_else(|| {
            let names =
                Setting::ALL.iter().filter(|setting| setting.exists_on(arch)).map(|setting| setting.name());
            let message = format!("a kernel for {} has no setting `{}`", arch.name(), name.escape_ascii());
            cursor.create_error_since(start, message).with_suggestion(name, names)
        })?;
        if !setting.exists_on(arch) {
            return Err(cursor.create_error_since(
                start,
                format!("`{}` requires {}", setting.name(), setting.requirement()),
            ));
        }
        if self.get_open_block(start, cursor)?.settings.iter().any(|stated| stated.0 == setting) {
            return Err(
                cursor.create_error_since(start, format!("duplicate kernel setting `{}`", setting.name()))
            );
        }
        let (value, source) =
            (expression::parse(cursor, &mut self.environment)?, self.get_current_statement());
        if setting == Setting::Wave32 {
            let wave = if self.evaluate_size(value) == 0 { WaveSize::Wave64 } else { WaveSize::Wave32 };
            self.declare_wave_size(wave).map_err(|message| cursor.create_error_since(start, message))?;
        }
        self.get_open_block(start, cursor)?.settings.push((setting, value, source));
        Ok(())
    }

    fn get_open_block(&mut self, start: usize, cursor: &Cursor) -> Parsed<&mut KernelBlock> {
        let block = self.kernels.last_mut().filter(|block| block.end.is_none());
        block.ok_or_else(|| {
            cursor.create_error_since(start, "this directive is only valid inside an `.amdhsa_kernel` block")
        })
    }

    pub(super) fn finish_kernels(&mut self) -> Vec<Kernel> {
        std::mem::take(&mut self.kernels).into_iter().filter_map(|block| self.finish_kernel(block)).collect()
    }

    fn finish_kernel(&mut self, mut block: KernelBlock) -> Option<Kernel> {
        let mut descriptor = Descriptor::new();
        for &(setting, value, source) in &block.settings {
            match self
                .create_layout_evaluator()
                .absolute(value)
                .map(|value| u32::try_from(value).ok().filter(|&value| value <= setting.max()))
            {
                Ok(Some(value)) => descriptor.set(setting, value),
                Ok(None) => self
                    .report_on(source, format!("`{}` must be from 0 to {}", setting.name(), setting.max())),
                Err(_) => self.report_on(source, "this value is never defined as a number"),
            }
            block.has_errors |= descriptor.stated(setting).is_none();
        }
        let settings: Vec<_> = block.settings.iter().map(|&(setting, _, source)| (setting, source)).collect();
        let target = self.get_kernel_target(&descriptor);
        let Some(end) = block.end else {
            self.report_on(block.start, "unterminated `.amdhsa_kernel`; expected `.end_amdhsa_kernel`");
            return None;
        };
        if let Some(error) = descriptor.encode(target).err().filter(|_| !block.has_errors) {
            let stated = settings.iter().find(|stated| stated.0 == error.setting);
            self.report_on(stated.map_or(end, |stated| stated.1), error.message);
        }
        Some(Kernel { symbol: block.symbol, target, descriptor, settings, end })
    }

    /// The descriptor selects the wave size and CU mode. `--mattr` overrides its `cu-stores`.
    pub(super) fn get_kernel_target(&self, descriptor: &Descriptor) -> Target {
        let mut target = self.environment.target;
        if descriptor.stated(Setting::Wave32).is_some() {
            target.wave = descriptor.wave(target);
        }
        target.cu_mode =
            descriptor.stated(Setting::WorkgroupProcessorMode).map_or(target.cu_mode, |mode| mode == 0);
        match (target.cu_stores, descriptor.stated(Setting::UsesCuStores)) {
            (Feature::Any, Some(0)) => Target { cu_stores: Feature::Off, ..target },
            (Feature::Any, Some(_)) => Target { cu_stores: Feature::On, ..target },
            _ => target,
        }
    }
}
