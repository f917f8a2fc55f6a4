//! The wave size of each function of an object.

use std::collections::BTreeMap;

use wavesmith_isa::WaveSize;

use crate::parsed::{Object, Position};

/// The wave size from each function entry on; `None` where it is unknown. Empty if the descriptors state one
/// wave size that applies to all code.
#[derive(Default)]
pub(super) struct WaveSizes(pub(super) BTreeMap<Position, Option<WaveSize>>);

impl WaveSizes {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The wave size in which the code at `position` is decoded and printed.
    #[inline]
    pub(super) fn get_wave_size(&self, object: &Object, position: Position) -> WaveSize {
        let preceding = self.0.range((position.0, 0)..=position).next_back();
        preceding
            .map_or(object.target.wave, |(_, wave)| wave.unwrap_or(object.target.subtarget().default_wave))
    }

    /// The argument of the `wavesmith: wave` comment, if a function starts at `position`.
    pub(super) fn get_annotation(&self, position: Position) -> Option<String> {
        Some(self.0.get(&position)?.map_or("unknown".to_owned(), |wave| wave.lanes().to_string()))
    }
}
