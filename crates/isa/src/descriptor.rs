//! Kernel descriptors: the `.amdhsa_` settings that each target has, and the 64 bytes that they become.

use std::ops::Range;

use crate::{Arch, Feature, Features, Target, WaveSize};

/// The settings that a kernel states. The rest take their defaults.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Descriptor {
    values: [Option<u32>; Setting::ALL.len()],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescriptorError {
    pub setting: Setting,
    pub message: String,
}

struct Row {
    name: &'static str,
    /// `None` where its bits are worked out from several settings.
    first_bit: Option<u32>,
    width: u32,
    default: u32,
    required_features: Features,
}

macro_rules! settings {
    ($($setting:ident $name:literal $first_bit:expr, $width:literal, $default:literal $(, $feature:ident)?;)*) => {
        /// One `.amdhsa_` directive.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Setting { $($setting),* }

        impl Setting {
            /// In the order in which LLVM prints them.
            pub const ALL: &[Setting] = &[$(Setting::$setting),*];
        }

        static ROWS: &[Row] = &[$(Row {
            name: concat!(".amdhsa_", $name),
            first_bit: $first_bit,
            width: $width,
            default: $default,
            required_features: Features::empty()$(.union(Features::$feature))?,
        }),*];
    };
}

const RSRC3: u32 = 352;
const RSRC1: u32 = 384;
const RSRC2: u32 = 416;
const PROPERTIES: u32 = 448;
const PRELOAD: u32 = 464;

const VGPR_BLOCKS: Range<u32> = RSRC1..RSRC1 + 6;
const SGPR_BLOCKS: Range<u32> = RSRC1 + 6..RSRC1 + 10;
const ACCUM_BLOCKS: Range<u32> = RSRC3..RSRC3 + 6;
const SGPR_GRANULE: u32 = 8;

settings! {
    GroupSegmentSize "group_segment_fixed_size" Some(0), 32, 0;
    PrivateSegmentSize "private_segment_fixed_size" Some(32), 32, 0;
    KernargSize "kernarg_size" Some(64), 32, 0;
    UserSgprCount "user_sgpr_count" None, 6, 0;
    DispatchPointer "user_sgpr_dispatch_ptr" Some(PROPERTIES + 1), 1, 0;
    QueuePointer "user_sgpr_queue_ptr" Some(PROPERTIES + 2), 1, 0;
    KernargPointer "user_sgpr_kernarg_segment_ptr" Some(PROPERTIES + 3), 1, 0;
    DispatchId "user_sgpr_dispatch_id" Some(PROPERTIES + 4), 1, 0;
    PreloadLength "user_sgpr_kernarg_preload_length" Some(PRELOAD), 7, 0, KERNARG_PRELOAD;
    PreloadOffset "user_sgpr_kernarg_preload_offset" Some(PRELOAD + 7), 9, 0, KERNARG_PRELOAD;
    PrivateSizeSgpr "user_sgpr_private_segment_size" Some(PROPERTIES + 6), 1, 0;
    UsesCuStores "uses_cu_stores" Some(PROPERTIES + 9), 1, 0, CU_STORES;
    Wave32 "wavefront_size32" Some(PROPERTIES + 10), 1, 0, WAVE32;
    UsesDynamicStack "uses_dynamic_stack" Some(PROPERTIES + 11), 1, 0;
    EnablePrivateSegment "enable_private_segment" Some(RSRC2), 1, 0;
    WorkgroupIdX "system_sgpr_workgroup_id_x" Some(RSRC2 + 7), 1, 1;
    WorkgroupIdY "system_sgpr_workgroup_id_y" Some(RSRC2 + 8), 1, 0;
    WorkgroupIdZ "system_sgpr_workgroup_id_z" Some(RSRC2 + 9), 1, 0;
    WorkgroupInfo "system_sgpr_workgroup_info" Some(RSRC2 + 10), 1, 0;
    WorkitemId "system_vgpr_workitem_id" Some(RSRC2 + 11), 2, 0;
    NextFreeVgpr "next_free_vgpr" None, 16, 0;
    NextFreeSgpr "next_free_sgpr" None, 16, 0;
    AccumOffset "accum_offset" None, 16, 0, ACCUM_OFFSET;
    NamedBarrierCount "named_barrier_count" Some(RSRC3 + 14), 3, 0, NAMED_BARRIERS;
    ReserveVcc "reserve_vcc" None, 1, 1;
    ReserveXnackMask "reserve_xnack_mask" None, 1, 0;
    RoundMode32 "float_round_mode_32" Some(RSRC1 + 12), 2, 0;
    RoundMode16And64 "float_round_mode_16_64" Some(RSRC1 + 14), 2, 0;
    DenormMode32 "float_denorm_mode_32" Some(RSRC1 + 16), 2, 0;
    DenormMode16And64 "float_denorm_mode_16_64" Some(RSRC1 + 18), 2, 3;
    Dx10Clamp "dx10_clamp" Some(RSRC1 + 21), 1, 1, IEEE_MODE;
    IeeeMode "ieee_mode" Some(RSRC1 + 23), 1, 1, IEEE_MODE;
    Fp16Overflow "fp16_overflow" Some(RSRC1 + 26), 1, 0;
    ThreadgroupSplit "tg_split" Some(RSRC3 + 16), 1, 0, TG_SPLIT;
    WorkgroupProcessorMode "workgroup_processor_mode" Some(RSRC1 + 29), 1, 1, WGP_MODE;
    MemoryOrdered "memory_ordered" Some(RSRC1 + 30), 1, 1, ORDERING_CONTROLS;
    ForwardProgress "forward_progress" Some(RSRC1 + 31), 1, 1, ORDERING_CONTROLS;
    InstPrefSize "inst_pref_size" Some(RSRC3 + 4), 8, 0, INST_PREF_SIZE;
    RoundRobinScheduling "round_robin_scheduling" Some(RSRC1 + 21), 1, 0, ROUND_ROBIN_SCHEDULING;
    TrapInvalidOperation "exception_fp_ieee_invalid_op" Some(RSRC2 + 24), 1, 0;
    TrapDenormalSource "exception_fp_denorm_src" Some(RSRC2 + 25), 1, 0;
    TrapDivisionByZero "exception_fp_ieee_div_zero" Some(RSRC2 + 26), 1, 0;
    TrapOverflow "exception_fp_ieee_overflow" Some(RSRC2 + 27), 1, 0;
    TrapUnderflow "exception_fp_ieee_underflow" Some(RSRC2 + 28), 1, 0;
    TrapInexact "exception_fp_ieee_inexact" Some(RSRC2 + 29), 1, 0;
    TrapIntegerDivisionByZero "exception_int_div_zero" Some(RSRC2 + 30), 1, 0;
}

impl Descriptor {
    pub const SIZE: usize = 64;
    /// The bytes that hold the distance from the descriptor to its kernel.
    pub const ENTRY_OFFSET: Range<usize> = 16..24;

    pub fn new() -> Descriptor {
        Descriptor { values: [None; Setting::ALL.len()] }
    }

    pub fn stated(&self, setting: Setting) -> Option<u32> {
        self.values[setting as usize]
    }

    pub fn set(&mut self, setting: Setting, value: u32) {
        self.values[setting as usize] = Some(value);
    }

    /// The stated value, or else the default.
    pub fn get(&self, setting: Setting, target: Target) -> u32 {
        self.stated(setting).unwrap_or_else(|| match setting {
            Setting::Wave32 => u32::from(target.wave == WaveSize::Wave32),
            Setting::UserSgprCount => self.implied_user_sgprs(),
            Setting::WorkgroupProcessorMode if target.cu_mode => 0,
            _ => setting.row().default,
        })
    }

    /// How many SGPRs the launch may fill: the user's, and the system's after them.
    pub fn entry_sgprs(&self, target: Target) -> u32 {
        use Setting::*;
        let filled = [UserSgprCount, WorkgroupIdX, WorkgroupIdY, WorkgroupIdZ, WorkgroupInfo];
        filled.map(|setting| self.get(setting, target)).iter().sum()
    }

    fn implied_user_sgprs(&self) -> u32 {
        use Setting::*;
        let stated = |setting| self.stated(setting).unwrap_or(0);
        let pairs: u32 = [DispatchPointer, QueuePointer, KernargPointer, DispatchId].map(stated).iter().sum();
        2 * pairs + stated(PrivateSizeSgpr) + stated(PreloadLength)
    }

    /// The bytes, with [`Descriptor::ENTRY_OFFSET`] left zero.
    pub fn encode(&self, target: Target) -> Result<[u8; Descriptor::SIZE], DescriptorError> {
        self.validate(target)?;
        let get = |setting| self.get(setting, target);
        let mut bytes = [0; Descriptor::SIZE];
        for &setting in Setting::ALL.iter().filter(|setting| setting.exists_on(target.arch)) {
            if let Some(bits) = setting.bits(target.arch) {
                put(&mut bytes, bits, get(setting));
            }
        }
        put(&mut bytes, VGPR_BLOCKS, blocks(get(Setting::NextFreeVgpr), vgpr_granule(target)));
        if target.has(Features::SGPR_ALLOCATION) {
            let sgprs = get(Setting::NextFreeSgpr) + target.arch.extra_sgprs(true);
            put(&mut bytes, SGPR_BLOCKS, blocks(sgprs, SGPR_GRANULE));
        }
        if target.has(Features::ACCUM_OFFSET) {
            put(&mut bytes, ACCUM_BLOCKS, blocks(get(Setting::AccumOffset), 4));
        }
        Ok(bytes)
    }

    fn validate(&self, target: Target) -> Result<(), DescriptorError> {
        use Setting::*;
        let get = |setting| self.get(setting, target);
        let require = |holds: bool, setting: Setting, problem: &dyn Fn() -> String| {
            if holds {
                Ok(())
            } else {
                Err(DescriptorError { setting, message: format!("`{}` {}", setting.name(), problem()) })
            }
        };
        let at_most =
            |setting, limit| require(get(setting) <= limit, setting, &|| format!("can be at most {limit}"));
        for setting in [NextFreeVgpr, NextFreeSgpr, AccumOffset] {
            let is_missing = setting.exists_on(target.arch) && self.stated(setting).is_none();
            require(!is_missing, setting, &|| "is required".into())?;
        }
        at_most(NextFreeVgpr, vgpr_granule(target) << VGPR_BLOCKS.len())?;
        at_most(UserSgprCount, (1 << target.subtarget().user_sgpr_count_bits) - 1)?;
        let implied = self.implied_user_sgprs();
        require(get(UserSgprCount) >= implied, UserSgprCount, &|| {
            format!("is below the {implied} that are enabled")
        })?;
        let preloaded = 4 * (get(PreloadLength) + get(PreloadOffset));
        let fits = get(PreloadLength) == 0 || get(KernargSize) == 0 || preloaded <= get(KernargSize);
        require(fits, PreloadLength, &|| "reaches past `.amdhsa_kernarg_size`".into())?;
        if target.has(Features::ACCUM_OFFSET) {
            at_most(AccumOffset, get(NextFreeVgpr).next_multiple_of(4).clamp(4, 256))?;
            let is_aligned = get(AccumOffset) > 0 && get(AccumOffset).is_multiple_of(4);
            require(is_aligned, AccumOffset, &|| "must be a positive multiple of 4".into())?;
        }
        if target.has(Features::SGPR_ALLOCATION) {
            at_most(NextFreeSgpr, target.subtarget().sgprs.into())?;
            let agrees = self
                .stated(ReserveXnackMask)
                .is_none_or(|mask| (mask == 1) == (target.xnack != Feature::Off));
            require(agrees, ReserveXnackMask, &|| "does not match the target's xnack setting".into())?;
        }
        Ok(())
    }

    /// The settings that `bytes` hold. Register counts are all that the hardware will allocate.
    pub fn decode(bytes: &[u8; Descriptor::SIZE], target: Target) -> Descriptor {
        let mut descriptor = Descriptor::new();
        for &setting in Setting::ALL.iter().filter(|setting| setting.exists_on(target.arch)) {
            let value = setting.bits(target.arch).map(|bits| take(bytes, bits));
            // LLVM rejects that directive, so it is stated only where it must be.
            descriptor.values[setting as usize] =
                value.filter(|&value| setting != Setting::UsesCuStores || value == 1);
        }
        let target = Target { wave: descriptor.wave(target), ..target };
        descriptor.set(Setting::NextFreeVgpr, (take(bytes, VGPR_BLOCKS) + 1) * vgpr_granule(target));
        let mut sgprs = u32::from(target.subtarget().sgprs);
        if target.has(Features::SGPR_ALLOCATION) {
            sgprs = sgprs.min((take(bytes, SGPR_BLOCKS) + 1) * SGPR_GRANULE - target.arch.extra_sgprs(true));
        }
        if target.has(Features::ACCUM_OFFSET) {
            descriptor.set(Setting::AccumOffset, (take(bytes, ACCUM_BLOCKS) + 1) * 4);
        }
        descriptor.set(Setting::NextFreeSgpr, sgprs);
        descriptor
    }

    /// Why these settings do not give `bytes` back, if they do not.
    pub fn mismatch(&self, bytes: &[u8; Descriptor::SIZE], target: Target) -> Option<String> {
        let mut encoded = match self.encode(Target { wave: self.wave(target), ..target }) {
            Ok(encoded) => encoded,
            Err(error) => return Some(error.message),
        };
        encoded[Descriptor::ENTRY_OFFSET].copy_from_slice(&bytes[Descriptor::ENTRY_OFFSET]);
        let bit = (0..8 * Descriptor::SIZE as u32)
            .find(|&bit| take(bytes, bit..bit + 1) != take(&encoded, bit..bit + 1))?;
        let range = reserved_range(bit, target.arch);
        Some(format!("reserved bits {}:{} are set", range.end - 1, range.start))
    }

    pub fn wave(&self, target: Target) -> WaveSize {
        if self.get(Setting::Wave32, target) == 1 { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }
}

impl Default for Descriptor {
    fn default() -> Descriptor {
        Descriptor::new()
    }
}

impl Setting {
    pub fn from_name(name: &[u8]) -> Option<Setting> {
        Setting::ALL.iter().copied().find(|setting| setting.name().as_bytes().eq_ignore_ascii_case(name))
    }

    /// The directive, such as `.amdhsa_next_free_vgpr`.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn exists_on(self, arch: Arch) -> bool {
        arch.has(self.row().required_features)
    }

    /// The architectures that have it, for messages.
    pub fn requirement(self) -> String {
        let names: Vec<_> =
            Arch::ALL.into_iter().filter(|&arch| self.exists_on(arch)).map(Arch::name).collect();
        names.join(" or ")
    }

    pub fn max(self) -> u32 {
        u32::MAX >> (32 - self.row().width)
    }

    fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// The bits that hold its value as it is.
    fn bits(self, arch: Arch) -> Option<Range<u32>> {
        match self {
            Setting::UserSgprCount => Some(RSRC2 + 1..RSRC2 + 1 + arch.subtarget().user_sgpr_count_bits),
            _ => self.row().first_bit.map(|first| first..first + self.row().width),
        }
    }
}

impl Arch {
    /// The SGPRs that a kernel is given beyond `.amdhsa_next_free_sgpr`.
    pub fn extra_sgprs(self, uses_vcc: bool) -> u32 {
        if self.has(Features::SGPR_ALLOCATION) { 6 } else { 2 * u32::from(uses_vcc) }
    }
}

fn vgpr_granule(target: Target) -> u32 {
    target.subtarget().vgpr_encoding_granule / u32::from(target.get_lane_factor())
}

fn blocks(count: u32, granule: u32) -> u32 {
    count.max(1).div_ceil(granule) - 1
}

/// The run of bits around `bit` that no setting has, within one of the descriptor's registers.
fn reserved_range(bit: u32, arch: Arch) -> Range<u32> {
    let settings = Setting::ALL.iter().filter(|setting| setting.exists_on(arch));
    let fields = settings.filter_map(|setting| setting.bits(arch)).chain([VGPR_BLOCKS]);
    let fields = fields.chain(arch.has(Features::SGPR_ALLOCATION).then_some(SGPR_BLOCKS));
    let fields = fields.chain(arch.has(Features::ACCUM_OFFSET).then_some(ACCUM_BLOCKS));
    let registers = [128, 192, RSRC3, RSRC1, RSRC2, PROPERTIES, PRELOAD, 512];
    let edges = fields.flat_map(|bits| [bits.start, bits.end]).chain(registers);
    let start = edges.clone().filter(|&edge| edge <= bit).max();
    start.unwrap_or(0)..edges.filter(|&edge| edge > bit).min().unwrap_or(512)
}

/// No field crosses from one 32-bit word into the next.
fn take(bytes: &[u8; Descriptor::SIZE], bits: Range<u32>) -> u32 {
    let word = u32::from_le_bytes(bytes.as_chunks().0[bits.start as usize / 32]);
    word >> (bits.start % 32) & u32::MAX >> (32 - bits.len())
}

fn put(bytes: &mut [u8; Descriptor::SIZE], bits: Range<u32>, value: u32) {
    let word = &mut bytes.as_chunks_mut().0[bits.start as usize / 32];
    *word = (u32::from_le_bytes(*word) | value << (bits.start % 32)).to_le_bytes();
}
