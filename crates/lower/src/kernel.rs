//! The descriptor and the metadata of a generated kernel, as text.

use std::fmt::{self, Display};

use wavesmith_isa::{Descriptor, Setting, Target, WaveSize};

#[derive(Clone, Debug)]
pub struct KernelHeader {
    pub name: String,
    pub target: Target,
    /// The metadata repeats what this says about LDS, scratch, registers and the arguments' size.
    pub settings: Descriptor,
    pub arguments: Vec<Argument>,
    pub argument_alignment: u32,
    pub max_workgroup_size: u32,
    pub required_workgroup_size: Option<[u32; 3]>,
    /// The kernel relies on every workgroup of a grid having the same size.
    pub uniform_workgroups: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    pub name: Option<String>,
    pub offset: u32,
    pub size: u32,
    pub kind: ArgumentKind,
    /// Such as `f32`. Loaders ignore it.
    pub value_type: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    Value,
    /// A pointer, with its address space: `generic` or `global`.
    Buffer(String),
    /// One that the runtime supplies, such as `block_count_x`.
    Hidden(String),
}

impl KernelHeader {
    /// A kernel that is given a pointer to its arguments, with its register counts left for `opt` to fill in.
    pub fn new(name: &str, target: Target) -> KernelHeader {
        let mut settings = Descriptor::new();
        for (setting, value) in [
            (Setting::KernargPointer, 1),
            (Setting::Wave32, u32::from(target.wave == WaveSize::Wave32)),
            (Setting::GroupSegmentSize, 0),
            (Setting::PrivateSegmentSize, 0),
            (Setting::EnablePrivateSegment, 0),
            (Setting::NextFreeVgpr, 0),
            (Setting::NextFreeSgpr, 0),
            (Setting::AccumOffset, 4),
            (Setting::DenormMode32, 3),
        ] {
            settings.set(setting, value);
        }
        // Stated, so that the text means the same when it is assembled without the features.
        if target.cu_mode {
            settings.set(Setting::WorkgroupProcessorMode, 0);
        }
        if let Some(uses_cu_stores) = target.uses_cu_stores() {
            settings.set(Setting::UsesCuStores, uses_cu_stores.into());
        }
        KernelHeader {
            name: name.to_owned(),
            target,
            settings,
            arguments: Vec::new(),
            argument_alignment: 4,
            max_workgroup_size: 256,
            required_workgroup_size: None,
            uniform_workgroups: false,
        }
    }

    /// Appends an argument at a multiple of `alignment`, and returns its offset.
    pub fn add_argument(&mut self, size: u32, alignment: u32, kind: ArgumentKind) -> u32 {
        let offset =
            self.arguments.last().map_or(0, |last| last.offset + last.size).next_multiple_of(alignment);
        self.arguments.push(Argument { name: None, offset, size, kind, value_type: None });
        self.argument_alignment = self.argument_alignment.max(alignment);
        self.settings.set(Setting::KernargSize, (offset + size).next_multiple_of(4));
        offset
    }

    /// The `.amdhsa_kernel` block, in its section. Text that follows it is code again.
    pub fn format_descriptor(&self) -> impl Display {
        fmt::from_fn(|out| {
            writeln!(
                out,
                "\t.section .rodata,\"a\",@progbits\n\t.p2align 6, 0x0\n\t.amdhsa_kernel {}",
                self.name
            )?;
            for &setting in Setting::ALL.iter().filter(|setting| setting.exists_on(self.target.arch)) {
                if let Some(value) = self.settings.stated(setting) {
                    writeln!(out, "\t\t{} {value}", setting.name())?;
                }
            }
            writeln!(out, "\t.end_amdhsa_kernel\n\t.text")
        })
    }

    fn write_metadata(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let get = |setting| self.settings.get(setting, self.target);
        writeln!(out, "  - .name: {}", format_yaml_string(&self.name))?;
        writeln!(out, "    .symbol: {}", format_yaml_string(&format!("{}.kd", self.name)))?;
        let has_agprs = self.target.subtarget().agprs > 0;
        let has_wgp_mode = Setting::WorkgroupProcessorMode.exists_on(self.target.arch);
        for (key, value) in [
            ("kernarg_segment_size", Some(get(Setting::KernargSize))),
            ("kernarg_segment_align", Some(self.argument_alignment)),
            ("group_segment_fixed_size", Some(get(Setting::GroupSegmentSize))),
            ("private_segment_fixed_size", Some(get(Setting::PrivateSegmentSize))),
            ("max_flat_workgroup_size", Some(self.max_workgroup_size)),
            ("uniform_work_group_size", self.uniform_workgroups.then_some(1)),
            ("wavefront_size", Some(if self.target.wave == WaveSize::Wave32 { 32 } else { 64 })),
            ("workgroup_processor_mode", has_wgp_mode.then(|| get(Setting::WorkgroupProcessorMode))),
            ("sgpr_count", Some(get(Setting::NextFreeSgpr))),
            ("vgpr_count", Some(get(Setting::NextFreeVgpr))),
            (
                "agpr_count",
                has_agprs.then(|| get(Setting::NextFreeVgpr).saturating_sub(get(Setting::AccumOffset))),
            ),
            ("sgpr_spill_count", Some(0)),
            ("vgpr_spill_count", Some(0)),
        ] {
            value.iter().try_for_each(|value| writeln!(out, "    .{key}: {value}"))?;
        }
        self.required_workgroup_size
            .iter()
            .try_for_each(|size| writeln!(out, "    .reqd_workgroup_size: {size:?}"))?;
        writeln!(out, "    .args:{}", if self.arguments.is_empty() { " []" } else { "" })?;
        self.arguments.iter().try_for_each(|argument| argument.write_metadata(out))
    }
}

impl Argument {
    fn write_metadata(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "      - {{ .offset: {}, .size: {}, .value_kind: ", self.offset, self.size)?;
        match &self.kind {
            ArgumentKind::Value => write!(out, "by_value")?,
            ArgumentKind::Buffer(space) => {
                write!(out, "global_buffer, .address_space: {}", format_yaml_string(space))?
            }
            ArgumentKind::Hidden(name) => write!(out, "hidden_{name}")?,
        }
        for (key, text) in [("name", &self.name), ("value_type", &self.value_type)] {
            text.iter().try_for_each(|text| write!(out, ", .{key}: {}", format_yaml_string(text)))?;
        }
        writeln!(out, " }}")
    }
}

/// The `.amdgpu_metadata` block of a file with these kernels, for code object version 5 or 6.
pub fn format_metadata(target: Target, kernels: &[KernelHeader]) -> impl Display {
    format_versioned_metadata(target, kernels, 5, "")
}

/// As [`format_metadata`], for any code object version. `custom` is whole lines of YAML with a generator's own keys.
pub fn format_versioned_metadata(
    target: Target,
    kernels: &[KernelHeader],
    version: u32,
    custom: &str,
) -> impl Display {
    fmt::from_fn(move |out| {
        let minor = if version < 5 { 1 } else { 2 };
        writeln!(out, "\t.amdgpu_metadata\n---\n{custom}amdhsa.version: [1, {minor}]")?;
        writeln!(out, "amdhsa.target: '{}'", target.id())?;
        writeln!(out, "amdhsa.kernels:{}", if kernels.is_empty() { " []" } else { "" })?;
        kernels.iter().try_for_each(|kernel| kernel.write_metadata(out))?;
        writeln!(out, "...\n\t.end_amdgpu_metadata")
    })
}

/// `text` in YAML. Quotes alone would not keep a name such as `y` or `1` from being read as another type.
fn format_yaml_string(text: &str) -> String {
    let is_identifier = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
    let is_string = matches!(wavesmith_asm::parse_metadata_scalar(text, None), wavesmith_ir::Node::String(_));
    if is_identifier && is_string { text.to_owned() } else { format!("!str '{}'", text.replace('\'', "''")) }
}
