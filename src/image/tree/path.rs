//! A path inside an image.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::support::error::{Error, Result, error};
use crate::support::text::serde_as_text;

/// As an array, the separator is found by a plain loop, which beats `memchr` on texts as short as names.
const SLASH: [char; 1] = ['/'];
/// Linux's `NAME_MAX`.
const MAX_NAME: usize = 255;
/// Linux's `PATH_MAX`, less the closing NUL.
pub const MAX_PATH: usize = 4095;

/// An absolute path with no `.`, `..` or empty part, short enough for Linux.
///
/// Paths sort part by part, so a directory is followed by all that it holds, in bytewise order of names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ImagePath(Arc<str>);

impl ImagePath {
    pub fn root() -> Self {
        Self("/".into())
    }

    /// A path that is written in nodegraft's own code, already in its normal form.
    pub fn fixed(path: &'static str) -> Self {
        debug_assert!(
            path.parse::<Self>()
                .is_ok_and(|parsed| parsed.as_str() == path)
        );
        Self(path.into())
    }

    /// Reads the name of an archive's member.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|_| {
            error!("the name `{}` is not UTF-8", bytes.escape_ascii()).hint("rename that file")
        })?;
        text.parse()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The path without its leading `/`.
    pub fn relative(&self) -> &str {
        &self.0[1..]
    }

    pub fn is_root(&self) -> bool {
        self.0.len() == 1
    }

    /// The last part; empty for the root.
    pub fn name(&self) -> &str {
        self.0.rsplit_once(SLASH).map_or("", |(_, name)| name)
    }

    pub fn parent(&self) -> Option<Self> {
        match self.0.rsplit_once(SLASH)? {
            (_, "") => None,
            ("", _) => Some(Self::root()),
            (parent, _) => Some(Self(parent.into())),
        }
    }

    /// The directories above this path, from its parent up to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split(SLASH).filter(|part| !part.is_empty())
    }

    pub fn join(&self, relative: &str) -> Result<Self> {
        let joined = append(self.0.trim_end_matches('/'), relative);
        joined.map_err(|fault| invalid(&format!("{self}/{relative}"), &fault))
    }

    /// What follows `directory`, without a leading `/`, if this path is `directory` or lies in it.
    pub fn below(&self, directory: impl AsRef<str>) -> Option<&str> {
        let directory = directory.as_ref();
        let directory = directory.strip_suffix('/').unwrap_or(directory);
        // One byte rules out most paths, which spares comparing the rest.
        match self.0.as_bytes().get(directory.len()) {
            None => (*self.0 == *directory).then_some(""),
            Some(b'/') => self.0.strip_prefix(directory)?.get(1..),
            Some(_) => None,
        }
    }

    /// Whether this path lies in a directory of commands, such as `/usr/bin`.
    pub fn is_command(&self) -> bool {
        matches!(self.parts().nth_back(1), Some("bin" | "sbin"))
    }

    /// Whether this path is `directory` or lies in it.
    pub fn is_within(&self, directory: impl AsRef<str>) -> bool {
        self.below(directory).is_some()
    }
}

/// Takes a relative path as one from the root.
impl FromStr for ImagePath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        append("", text).map_err(|fault| invalid(text, &fault))
    }
}

/// Appends the parts of `text` to `start`, which is in normal form. The error says what is wrong.
fn append(start: &str, text: &str) -> Result<ImagePath, String> {
    let mut path = String::with_capacity(start.len() + text.len() + 1);
    path.push_str(start);
    for part in text.split(SLASH).filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." {
            return Err("has a `..`, which could leave the image".to_owned());
        }
        if part.bytes().any(|byte| byte == 0) {
            return Err("has a NUL character".to_owned());
        }
        if part.len() > MAX_NAME {
            return Err(format!("has a name longer than {MAX_NAME} bytes"));
        }
        if path.len() + part.len() >= MAX_PATH {
            return Err(format!("is longer than {MAX_PATH} bytes"));
        }
        path.push('/');
        path.push_str(part);
    }
    if path.is_empty() {
        return Ok(ImagePath::root());
    }
    Ok(ImagePath(path.into()))
}

fn invalid(text: &str, fault: &str) -> Error {
    let shown: String = text.escape_debug().take(200).collect();
    error!("the path `{shown}` {fault}")
}

impl Ord for ImagePath {
    fn cmp(&self, other: &Self) -> Ordering {
        let (left, right) = (self.0.as_bytes(), other.0.as_bytes());
        // Neighbours in a tree share most of their text, so that is skipped eight bytes at a time.
        let words = left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0);
        let shared = 8 * words.take_while(|(left, right)| left == right).count();
        let mut bytes = left[shared..].iter().zip(&right[shared..]);
        let rank = |byte: u8| if byte == b'/' { 0 } else { byte };
        match bytes.find(|(left, right)| left != right) {
            Some((left, right)) => rank(*left).cmp(&rank(*right)),
            None => left.len().cmp(&right.len()),
        }
    }
}

impl PartialOrd for ImagePath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl AsRef<str> for ImagePath {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ImagePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for ImagePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(ImagePath);

/// Where a symbolic link points, as written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkTarget(Box<str>);

impl LinkTarget {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        str::from_utf8(bytes)
            .map_err(|_| error!("the link target `{}` is not UTF-8", bytes.escape_ascii()))?
            .parse()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for LinkTarget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.is_empty() || text.len() > MAX_PATH || text.contains('\0') {
            return Err(error!(
                "a link's target must have 1 to {MAX_PATH} bytes, and no NUL"
            ));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for LinkTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(LinkTarget);
