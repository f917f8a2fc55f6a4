//! Rejects a file or an include that is meant for another tool.

use wavesmith_ir::FrameKind;

use super::{Halt, Reader};
use crate::check_native_syntax;

impl Reader<'_> {
    /// Stops reading with one error if the current frame is such a file.
    pub(super) fn reject_foreign_syntax(&mut self, text: &[u8]) {
        let FrameKind::File { name } = &self.source.frames[self.frame as usize].kind else { return };
        if let Err(error) = check_native_syntax(name, text) {
            self.report_error(error);
            self.halt = Some(Halt::Abort);
        }
    }
}
