//! One operation under every target's name for it.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::{Arch, Candidates};

/// Renamings that no assembler's aliases record.
const SYNONYMS: &[[&str; 2]] = &[
    ["v_add_co_ci_u32", "v_addc_co_u32"],
    ["v_sub_co_ci_u32", "v_subb_co_u32"],
    ["v_subrev_co_ci_u32", "v_subbrev_co_u32"],
    ["v_add_nc_u16", "v_add_u16"],
    ["v_sub_nc_u16", "v_sub_u16"],
    ["v_add_nc_i16", "v_add_i16"],
    ["v_sub_nc_i16", "v_sub_i16"],
    ["ds_load_tr4_b64", "ds_read_b64_tr_b4"],
    ["ds_load_tr6_b96", "ds_read_b96_tr_b6"],
    ["ds_load_tr8_b64", "ds_read_b64_tr_b8"],
    ["global_wb", "buffer_wbl2"],
    ["global_inv", "buffer_inv"],
];

impl Arch {
    /// This architecture's name for the operation that any architecture calls `mnemonic`, which has no
    /// encoding suffix: `buffer_load_b32` is `buffer_load_dword` on gfx942, and the other way on gfx12.
    pub fn spelling(self, mnemonic: &str) -> Option<&'static str> {
        static FOREIGN: [OnceLock<HashMap<&str, &str>>; Arch::ALL.len()] = [const { OnceLock::new() }; _];
        let foreign = || FOREIGN[self as usize].get_or_init(|| self.foreign_names()).get(mnemonic).copied();
        self.own_name(mnemonic).or_else(foreign)
    }

    fn own_name(self, mnemonic: &str) -> Option<&'static str> {
        Some(Candidates::of(self, mnemonic.as_bytes())?.representative().stem())
    }

    /// Where another architecture has two names for one operation and this one knows only one of them.
    fn foreign_names(self) -> HashMap<&'static str, &'static str> {
        let aliases = Arch::ALL.into_iter().filter(|&other| other != self).flat_map(|other| {
            other.mnemonics().filter_map(move |alias| Some([alias, other.own_name(alias)?]))
        });
        let mut names = HashMap::new();
        for [first, second] in SYNONYMS.iter().copied().chain(aliases.filter(|[alias, name]| alias != name)) {
            match (self.own_name(first), self.own_name(second)) {
                (Some(own), None) => names.entry(second).or_insert(own),
                (None, Some(own)) => names.entry(first).or_insert(own),
                _ => continue,
            };
        }
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_translated_in_both_directions() {
        assert_eq!(Arch::Gfx942.spelling("buffer_load_b32"), Some("buffer_load_dword"));
        assert_eq!(Arch::Gfx950.spelling("ds_load_b128"), Some("ds_read_b128"));
        assert_eq!(Arch::Gfx942.spelling("v_add_co_ci_u32"), Some("v_addc_co_u32"));
        assert_eq!(Arch::Gfx1250.spelling("buffer_load_dword"), Some("buffer_load_b32"));
        assert_eq!(Arch::Gfx1201.spelling("s_set_pc_i64"), Some("s_setpc_b64"));
        assert_eq!(Arch::Gfx942.spelling("s_add_f32"), None);
    }
}
