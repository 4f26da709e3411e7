//! One error type, sorted by what the caller should do next.

use std::fmt;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as a program needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The work could not be done: storage failed, or the table is damaged.
    Failed,
    /// An argument or option is wrong.
    Usage,
    /// Another writer is in the way. The same call may succeed later.
    Conflict,
    /// The table uses something that Hoodoo cannot keep right. Nothing was written.
    Unsupported,
}

/// A failure with its chain of causes, outermost first.
///
/// It is a plain value, so it can travel inside a task's result.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of kind [`ErrorKind::Failed`].
    pub fn failed(message: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Failed, message: message.to_string() }
    }

    /// An error of kind [`ErrorKind::Usage`].
    pub fn usage(message: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Usage, message: message.to_string() }
    }

    /// An error of kind [`ErrorKind::Conflict`].
    pub fn conflict(message: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Conflict, message: message.to_string() }
    }

    /// An error of kind [`ErrorKind::Unsupported`].
    pub fn unsupported(message: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Unsupported, message: message.to_string() }
    }

    /// The same error, with a line that says what came of it.
    pub(crate) fn followed_by(self, line: impl fmt::Display) -> Self {
        Self { message: format!("{}\n{line}", self.message), ..self }
    }

    /// What the caller should make of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Says what was being done when an error happened.
pub trait Context<T> {
    /// Puts `doing` in front of the error's message, and keeps its kind.
    fn context<D: fmt::Display>(self, doing: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<D: fmt::Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| {
            let Error { kind, message } = error.into();
            Error { kind, message: format!("{}: {message}", doing()) }
        })
    }
}

macro_rules! failures {
    ($($source:ty),* $(,)?) => {$(
        impl From<$source> for Error {
            fn from(source: $source) -> Self {
                Self::failed(source)
            }
        }
    )*};
}

failures!(
    std::io::Error,
    arrow::error::ArrowError,
    hoodoo_pages::Error,
    object_store::Error,
    parquet::errors::ParquetError,
    serde_json::Error,
);

impl From<hoodoo_format::Error> for Error {
    fn from(source: hoodoo_format::Error) -> Self {
        match source {
            hoodoo_format::Error::Malformed(message) => Self::failed(message),
            hoodoo_format::Error::Unsupported(message) => Self::unsupported(message),
        }
    }
}
