//! The chip that a module is written for, and its features.

use crate::Features;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    Gfx942,
    Gfx950,
    Gfx1201,
    Gfx1250,
}

impl Arch {
    pub const ALL: [Arch; 4] = [Arch::Gfx942, Arch::Gfx950, Arch::Gfx1201, Arch::Gfx1250];

    pub fn name(self) -> &'static str {
        self.subtarget().name
    }

    pub fn from_name(name: &str) -> Option<Arch> {
        Arch::ALL.into_iter().find(|arch| arch.name().eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    Wave32,
    Wave64,
}

impl WaveSize {
    /// The SGPRs that one lane mask takes.
    pub fn mask_words(self) -> u8 {
        match self {
            WaveSize::Wave32 => 1,
            WaveSize::Wave64 => 2,
        }
    }
}

/// A target feature as a target id states it: `xnack+`, `xnack-`, or neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Feature {
    #[default]
    Any,
    Off,
    On,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub arch: Arch,
    pub wave: WaveSize,
    pub xnack: Feature,
    pub sramecc: Feature,
    /// Whether stores may have the scope of one compute unit. With `Any`, scopes stay as they are.
    pub cu_stores: Feature,
    /// A workgroup runs on one compute unit, unless its descriptor says otherwise.
    pub cu_mode: bool,
}

impl Target {
    /// The architecture with its default features.
    pub fn new(arch: Arch) -> Target {
        Target {
            arch,
            wave: arch.subtarget().default_wave,
            xnack: Feature::Any,
            sramecc: Feature::Any,
            cu_stores: Feature::Any,
            cu_mode: false,
        }
    }

    /// Whether the architecture runs both wave sizes.
    pub fn has_both_wave_sizes(self) -> bool {
        self.has(Features::WAVE32 | Features::WAVE64)
    }
}
