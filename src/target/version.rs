//! Versions that are compared number by number, such as containerd's and gVisor's.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use crate::support::error::{Error, Result, error};
use crate::support::text::serde_as_text;

/// A version that leaves numbers out stands for a series: `2.0` is every 2.0 release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DottedVersion(Vec<u32>);

impl DottedVersion {
    /// The release in a gVisor version, upstream's or a distribution's such as `0.0~20240729.0-4`.
    pub fn of_gvisor(version: &str) -> Option<Self> {
        let mut numbers = version.split(|c: char| !c.is_ascii_digit());
        let date = numbers.find(|digits| digits.len() == 8)?.parse().ok()?;
        let point = numbers.next().and_then(|digits| digits.parse().ok());
        Some(Self(vec![date, point.unwrap_or(0)]))
    }

    pub fn numbers(&self) -> &[u32] {
        &self.0
    }

    /// A series is equal to each release in it.
    fn compare(&self, other: &Self) -> Ordering {
        let shared = self.0.len().min(other.0.len());
        self.0.iter().take(shared).cmp(other.0.iter().take(shared))
    }

    /// Whether every release that it stands for is older than `other`.
    pub fn is_before(&self, other: &Self) -> bool {
        self.compare(other).is_lt()
    }

    /// Whether it is a series that holds `release`, and others too.
    pub fn includes(&self, release: &Self) -> bool {
        self.0.len() < release.0.len() && self.compare(release).is_eq()
    }
}

/// Ignores a leading `v`, and a suffix such as `-k3s1`.
impl FromStr for DottedVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.trim_start_matches('v').split(['-', '+', '~']).next();
        let numbers = numbers.unwrap_or_default().split('.').map(str::parse);
        (numbers.collect::<Result<_, _>>().map(Self))
            .map_err(|_| error!("`{text}` is not a version"))
    }
}

impl fmt::Display for DottedVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<_> = self.0.iter().map(u32::to_string).collect();
        f.pad(&numbers.join("."))
    }
}

serde_as_text!(DottedVersion);
