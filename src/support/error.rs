//! The one error type: what failed, where, why, and what to do next.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use crate::support::secrets::redact;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Builds an [`Error`] from a format string.
macro_rules! error {
    ($($arg:tt)*) => { $crate::support::error::Error::new(format!($($arg)*)) };
}
pub(crate) use error;

/// A text file that messages can point into.
#[derive(Debug)]
pub struct SourceText {
    pub path: PathBuf,
    pub text: String,
}

/// A range of bytes in a text file.
#[derive(Clone, Debug)]
pub struct Location {
    pub file: Arc<SourceText>,
    pub span: Range<usize>,
}

impl Location {
    /// The line on which the range starts, from 1.
    pub fn line(&self) -> usize {
        let before = self.file.text.bytes().take(self.span.start);
        before.filter(|&byte| byte == b'\n').count() + 1
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.path.display(), self.line())
    }
}

/// A value and the place where the user wrote it.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub value: T,
    pub at: Location,
}

impl<T> std::ops::Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// A failure or a warning, ready to show to a user.
#[derive(Clone, Debug)]
pub struct Error(Box<Report>);

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub message: String,
    /// From the most general to the root cause.
    pub causes: Vec<String>,
    pub location: Option<Location>,
    pub hint: Option<String>,
    /// The name of the check that found this.
    pub check: Option<&'static str>,
    /// The thing asked for does not exist, so a caller may try another.
    pub not_found: bool,
    /// A server answered 403, as an object store also does for a file that it lacks.
    pub forbidden: bool,
    /// Independent findings, shown before this one.
    pub findings: Vec<Error>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Report {
            message: message.into(),
            ..Report::default()
        }))
    }

    /// Says what was being done; the message so far becomes the first cause.
    pub fn context(mut self, message: impl Into<String>) -> Self {
        let cause = std::mem::replace(&mut self.0.message, message.into());
        self.0.causes.insert(0, cause);
        self
    }

    /// Points at a place in a file, unless a more exact one is known.
    pub fn at(mut self, location: &Location) -> Self {
        self.0.location.get_or_insert_with(|| location.clone());
        self
    }

    /// Gives the next step, unless a more exact one is known.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint.get_or_insert_with(|| hint.into());
        self
    }

    /// Gives the next step, in place of any that is known.
    pub fn replace_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn found_by(mut self, check: &'static str) -> Self {
        self.0.check = Some(check);
        self
    }

    pub fn not_found(mut self) -> Self {
        self.0.not_found = true;
        self
    }

    pub fn forbidden(mut self) -> Self {
        self.0.forbidden = true;
        self
    }

    pub fn with_findings(mut self, findings: Vec<Error>) -> Self {
        self.0.findings.extend(findings);
        self
    }

    pub fn is_not_found(&self) -> bool {
        self.0.not_found
    }

    pub fn is_forbidden(&self) -> bool {
        self.0.forbidden
    }

    pub fn report(&self) -> &Report {
        &self.0
    }
}

/// The message and its causes on one line.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0
            .causes
            .iter()
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// The form in which `--json` shows a failure or a finding.
impl serde::Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Report {
            location,
            hint,
            check,
            findings,
            ..
        } = self.report();
        let json = serde_json::json!({
            "message": redact(&self.to_string()),
            "check": check,
            "file": location.as_ref().map(|at| at.file.path.to_string_lossy()),
            "line": location.as_ref().map(Location::line),
            "hint": hint.as_deref().map(redact),
            "findings": findings,
        });
        json.serialize(serializer)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(source: E) -> Self {
        let mut error = Self::new(source.to_string());
        let mut next = source.source();
        while let Some(cause) = next {
            let text = cause.to_string();
            // Many libraries repeat their cause in their own message.
            if !error.to_string().contains(&text) {
                error.0.causes.push(text);
            }
            next = cause.source();
        }
        error
    }
}

/// Adds to the error of a `Result`.
pub trait Context<T> {
    /// See [`Error::context`].
    fn context<S: Into<String>>(self, message: impl FnOnce() -> S) -> Result<T>;
    /// See [`Error::hint`].
    fn hint(self, hint: &str) -> Result<T>;
    /// See [`Error::at`].
    fn at(self, location: &Location) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<S: Into<String>>(self, message: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| error.into().context(message()))
    }

    fn hint(self, hint: &str) -> Result<T> {
        self.map_err(|error| error.into().hint(hint))
    }

    fn at(self, location: &Location) -> Result<T> {
        self.map_err(|error| error.into().at(location))
    }
}

/// Turns "it does not exist" into `None`.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}
