//! How a target is named: in `.amdgcn_target`, in `--mattr` and in an ELF header.

use std::fmt;

use crate::{Arch, Control, Feature, Features, Instruction, Setting, Target, WaveSize};

const MACHINE_MASK: u32 = 0xff;
const XNACK_SHIFT: u32 = 8;
const SRAMECC_SHIFT: u32 = 10;

impl Arch {
    /// Major version, minor version and stepping.
    pub fn version(self) -> [u8; 3] {
        self.subtarget().version
    }

    /// As [`Arch::from_name`], with a message for any other name.
    pub fn parse(name: &str) -> Result<Arch, String> {
        Arch::from_name(name).ok_or_else(|| format!("`{name}` is not supported: {}", supported()))
    }
}

fn supported() -> String {
    format!("the targets are {}", Arch::ALL.map(Arch::name).join(", "))
}

impl Target {
    /// Reads a target id such as `amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-`. Gives its features as
    /// [`Target::with_feature`] takes them.
    pub fn parse_id(id: &str) -> Result<(Arch, Vec<String>), String> {
        let mut parts = id.split(':');
        let triple = parts.next().unwrap_or_default();
        let arch = Arch::parse(&triple[triple.to_ascii_lowercase().find("gfx").unwrap_or(0)..])?;
        let feature = |part: &str| match part.char_indices().next_back() {
            Some((end, sign @ ('+' | '-'))) => Ok(format!("{sign}{}", &part[..end])),
            _ => Err(format!("the feature `{part}` must end in + or -")),
        };
        Ok((arch, parts.map(feature).collect::<Result<_, _>>()?))
    }

    /// Applies one feature, such as `+wavefrontsize64` or `-xnack`.
    pub fn with_feature(self, feature: &str) -> Result<Target, String> {
        let on = !feature.starts_with('-');
        let name = feature.strip_prefix(['+', '-']).unwrap_or(feature).to_ascii_lowercase();
        let setting = if on { Feature::On } else { Feature::Off };
        match &*name {
            "wavefrontsize32" | "wavefrontsize64" => {
                self.with_wave(if on == name.ends_with("32") { WaveSize::Wave32 } else { WaveSize::Wave64 })
            }
            "xnack" if self.has(Features::XNACK) => Ok(Target { xnack: setting, ..self }),
            "sramecc" if self.has(Features::SRAMECC) => Ok(Target { sramecc: setting, ..self }),
            "xnack" | "sramecc" if on => Err(format!("{} has no {name}", self.arch.name())),
            "cu-stores" if Setting::UsesCuStores.exists_on(self.arch) => {
                Ok(Target { cu_stores: setting, ..self })
            }
            "cu-stores" => Err(format!("cu-stores requires {}", Setting::UsesCuStores.requirement())),
            "cumode" => Ok(Target { cu_mode: on, ..self }),
            // Both spellings of 16-bit operands are always read.
            "real-true16" | "xnack" | "sramecc" | "" => Ok(self),
            _ => Err(format!(
                "unknown feature `{name}`: the features are wavefrontsize32, wavefrontsize64, xnack, sramecc, \
                 cumode, cu-stores and real-true16"
            )),
        }
    }

    /// What `.amdhsa_uses_cu_stores` should say, if anything.
    pub fn uses_cu_stores(self) -> Option<bool> {
        (self.cu_stores != Feature::Any).then_some(self.cu_stores == Feature::On)
    }

    pub fn with_wave(self, wave: WaveSize) -> Result<Target, String> {
        if self.has(if wave == WaveSize::Wave32 { Features::WAVE32 } else { Features::WAVE64 }) {
            Ok(Target { wave, ..self })
        } else {
            Err(format!("{} has only one wave size", self.arch.name()))
        }
    }

    /// The target id, as `.amdgcn_target` takes it.
    pub fn id(self) -> impl fmt::Display {
        fmt::from_fn(move |out| {
            write!(out, "amdgcn-amd-amdhsa--{}", self.arch.name())?;
            for (name, feature) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
                match feature {
                    Feature::Any => {}
                    Feature::Off => write!(out, ":{name}-")?,
                    Feature::On => write!(out, ":{name}+")?,
                }
            }
            Ok(())
        })
    }

    /// An ELF header's `e_flags`.
    pub fn elf_flags(self) -> u32 {
        let encode = |feature, setting: Feature| if self.has(feature) { setting as u32 + 1 } else { 0 };
        self.subtarget().elf_machine
            | encode(Features::XNACK, self.xnack) << XNACK_SHIFT
            | encode(Features::SRAMECC, self.sramecc) << SRAMECC_SHIFT
    }

    pub fn from_elf_flags(flags: u32) -> Result<Target, String> {
        let machine = flags & MACHINE_MASK;
        let arch = Arch::ALL.into_iter().find(|arch| arch.subtarget().elf_machine == machine);
        let arch =
            arch.ok_or_else(|| format!("its processor ({machine:#x}) is not supported: {}", supported()))?;
        let decode = |feature, shift: u32| match flags >> shift & 3 {
            _ if !arch.has(feature) => Feature::Any,
            2 => Feature::Off,
            3 => Feature::On,
            _ => Feature::Any,
        };
        Ok(Target {
            xnack: decode(Features::XNACK, XNACK_SHIFT),
            sramecc: decode(Features::SRAMECC, SRAMECC_SHIFT),
            ..Target::new(arch)
        })
    }
}

impl WaveSize {
    /// As [`Target::with_feature`] takes it.
    pub fn feature(self) -> &'static str {
        match self {
            WaveSize::Wave32 => "+wavefrontsize32",
            WaveSize::Wave64 => "+wavefrontsize64",
        }
    }
}

impl Instruction {
    /// The word that code is aligned with: `s_nop 0`, on every target.
    pub const ALIGNMENT_WORD: u32 = 0xbf80_0000;

    /// Whether the instruction after it can run next, if only once a call has returned.
    pub fn falls_through(&self) -> bool {
        !matches!(
            self.opcode.control(),
            Control::Branch | Control::IndirectJump | Control::RelativeJump | Control::End
        )
    }

    /// Whether this is `s_code_end`, which pads the end of a program and is never run.
    pub fn is_end_padding(&self) -> bool {
        self.opcode.name() == "s_code_end"
    }
}
