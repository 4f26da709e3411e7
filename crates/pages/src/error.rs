//! What can go wrong in the kernels.

/// The result of a kernel.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A kernel's failure.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Stored bytes are not valid Parquet, or do not agree with each other.
    #[error("{0}")]
    Damaged(String),
    /// A [`Source`](crate::Source) could not deliver.
    #[error("{0}")]
    Read(String),
    /// The data or a setting cannot be written as asked.
    #[error("{0}")]
    Unwritable(String),
    /// The output outgrew the [`Encoder`](crate::Encoder)'s allowance. Fewer rows may fit.
    #[error("the encoded rows exceed their allowance")]
    OverAllowance,
}

impl Error {
    /// Names the place in which damage was found.
    pub(crate) fn within(self, place: impl FnOnce() -> String) -> Self {
        match self {
            Self::Damaged(cause) => Self::Damaged(format!("{} is damaged: {cause}", place())),
            other => other,
        }
    }
}

#[cold]
pub(crate) fn damaged(cause: impl ToString) -> Error {
    Error::Damaged(cause.to_string())
}

/// A stored count or offset as an index.
pub(crate) fn unsigned<T: TryFrom<i64>>(stored: i64) -> Result<T> {
    T::try_from(stored).map_err(|_| damaged(format!("a size of {stored} is out of range")))
}
