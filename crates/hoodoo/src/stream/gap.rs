//! What a stream does when changes are gone for good.

use std::fmt::Display;

use crate::error::{Error, Result};
use crate::options::{Options, keys};

#[derive(Clone, Copy, Debug)]
pub(super) struct Gaps {
    are_skipped: bool,
}

impl Gaps {
    pub fn new(options: &Options) -> Self {
        Self { are_skipped: options.get(&keys::SKIP_GAPS) }
    }

    /// Stops the stream, unless the user has chosen to go on with what is left.
    pub fn meet(self, gap: impl Display) -> Result<()> {
        if self.are_skipped {
            tracing::warn!("gap in the stream: {gap}");
            return Ok(());
        }
        Err(Error::failed(format!(
            "gap in the stream: {gap}\nStart again from the snapshot with a new checkpoint, or go on with what is \
             left by adding -o {}=true.",
            keys::SKIP_GAPS.name()
        )))
    }
}
