//! rocisa's kernel signature, as the directives that precede the kernel's code.

use wavesmith_isa::{Setting, Target};
use wavesmith_lower::{ArgumentKind, KernelHeader, format_versioned_metadata};

use crate::Result;

pub struct Signature {
    pub name: String,
    /// Tensile's own number for the layout of its arguments.
    pub arguments_version: u32,
    pub code_object_version: u32,
    pub lds_bytes: u32,
    pub workgroup_ids: [u32; 3],
    pub workitem_id: u32,
    pub workgroup_size: u32,
    /// VGPRs, AGPRs and SGPRs. `opt` raises those that are too low.
    pub registers: [u32; 3],
    pub preloaded_sgprs: u32,
    /// In order, with no padding between them.
    pub arguments: Vec<KernelArgument>,
}

pub struct KernelArgument {
    pub name: String,
    pub size: u32,
    pub value_type: String,
    /// Of a pointer.
    pub address_space: Option<String>,
}

/// The kernel arguments' pointer comes before those that are preloaded.
const POINTER_SGPRS: u32 = 2;
const ACCUMULATOR_GRANULE: u32 = 8;

impl Signature {
    /// It ends with the kernel's label.
    pub fn format_directives(&self, target: Target) -> Result<String> {
        let Signature { name, code_object_version: version, arguments_version, .. } = self;
        if name.is_empty()
            || !name.chars().all(|character| character.is_ascii_alphanumeric() || "_.$".contains(character))
        {
            return Err(format!(
                "expected letters, digits, `_`, `.` and `$` in a kernel's name, found `{name}`"
            ));
        }
        let header = [self.create_header(target)?];
        let custom =
            format!("custom.config:\n  InternalSupportParams:\n    KernArgsVersion: {arguments_version}\n");
        Ok(format!(
            ".amdgcn_target \"{}\"\n.amdhsa_code_object_version {version}\n{}{}\
             .protected {name}\n.globl {name}\n.p2align 8\n.type {name},@function\n{name}:\n",
            target.id(),
            header[0].format_descriptor(),
            format_versioned_metadata(target, &header, *version, &custom),
        ))
    }

    fn create_header(&self, target: Target) -> Result<KernelHeader> {
        let mut header = KernelHeader::new(&self.name, target);
        header.max_workgroup_size = self.workgroup_size;
        header.argument_alignment = 8;
        for KernelArgument { name, size, value_type, address_space } in &self.arguments {
            header.add_argument(
                *size,
                1,
                address_space.clone().map_or(ArgumentKind::Value, ArgumentKind::Buffer),
            );
            let added = header.arguments.last_mut().expect("just added");
            (added.name, added.value_type) = (Some(name.clone()), Some(value_type.clone()));
        }
        let size = self
            .arguments
            .iter()
            .map(|argument| argument.size)
            .sum::<u32>()
            .next_multiple_of(header.argument_alignment);
        let [x, y, z] = self.workgroup_ids;
        let settings = [
            (Setting::KernargSize, size),
            (Setting::GroupSegmentSize, self.lds_bytes),
            (Setting::WorkgroupIdX, x),
            (Setting::WorkgroupIdY, y),
            (Setting::WorkgroupIdZ, z),
            (Setting::WorkitemId, self.workitem_id),
        ];
        for (setting, value) in settings.into_iter().chain(self.get_register_settings(target)?) {
            header.settings.set(setting, value);
        }
        Ok(header)
    }

    fn get_register_settings(&self, target: Target) -> Result<Vec<(Setting, u32)>> {
        let ([vgprs, agprs, sgprs], arch) = (self.registers, target.arch);
        let mut settings = vec![(Setting::NextFreeSgpr, sgprs)];
        match agprs {
            0 if !Setting::AccumOffset.exists_on(arch) => settings.push((Setting::NextFreeVgpr, vgprs)),
            0 => settings.extend([
                (Setting::NextFreeVgpr, vgprs),
                (Setting::AccumOffset, vgprs.max(1).div_ceil(4).saturating_mul(4)),
            ]),
            _ if Setting::AccumOffset.exists_on(arch) => {
                let offset = vgprs.max(1).div_ceil(ACCUMULATOR_GRANULE).saturating_mul(ACCUMULATOR_GRANULE);
                settings.extend([
                    (Setting::NextFreeVgpr, offset.saturating_add(agprs)),
                    (Setting::AccumOffset, offset),
                ]);
            }
            _ => return Err(format!("{} has no AGPRs", arch.name())),
        }
        match self.preloaded_sgprs {
            0 => {}
            count if Setting::PreloadLength.exists_on(arch) => {
                settings.extend([
                    (Setting::UserSgprCount, count.saturating_add(POINTER_SGPRS)),
                    (Setting::PreloadLength, count),
                ]);
            }
            _ => return Err(format!("{} cannot preload kernel arguments", arch.name())),
        }
        Ok(settings)
    }
}
