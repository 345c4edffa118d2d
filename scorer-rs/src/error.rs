//! What can go wrong.

#[derive(Debug)]
pub enum Error {
    /// The caller's vectors, ids or file are at fault; the text says how.
    Input(String),
    Io(std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error)
    }
}

/// Returns [`Error::Input`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::error::Error::Input(format!($($message)+)).into()),
        }
    };
}
pub(crate) use require;
