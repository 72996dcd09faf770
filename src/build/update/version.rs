//! Upstream's versions and tags: which are of one line, which is newer, and which is a prerelease.

use std::cmp::Ordering;

const PRERELEASE_WORDS: [&str; 13] = [
    "alpha",
    "beta",
    "canary",
    "dev",
    "experimental",
    "git",
    "next",
    "nightly",
    "pre",
    "preview",
    "rc",
    "snapshot",
    "test",
];
/// These words name a stage before a release. The others may also name a variant of an image.
const STAGES: [&str; 5] = ["alpha", "beta", "pre", "preview", "rc"];
/// A version that starts with a number of this many digits is a date, or the number of a build.
const DATE_DIGITS: usize = 6;

/// Such as `v1.2.3-rc1-alpine3.20`.
#[derive(Debug)]
pub struct Version {
    /// What precedes the first digit.
    prefix: String,
    numbers: Vec<u64>,
    /// The word that marks a prerelease, and the numbers after it.
    prerelease: Vec<Part>,
    /// All else that follows the numbers.
    flavour: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Number(u64),
    Word(String),
}

impl Version {
    /// `None` for text that has no number, or that could not be written into a recipe as it is.
    pub fn parse(text: &str) -> Option<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_+~:".contains(c);
        let ends_well = text.ends_with(|c: char| c.is_ascii_alphanumeric());
        if !text.chars().all(is_plain) || !ends_well {
            return None;
        }
        let (prefix, rest) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
        let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (numbers, suffix) = rest.split_at(end.unwrap_or(rest.len()));
        let numbers = numbers
            .split_terminator('.')
            .map(|number| number.parse().ok());
        let (mut prerelease, mut flavour) = (Vec::new(), Vec::new());
        let mut is_in_prerelease = false;
        for part in parts(suffix)? {
            if let Part::Word(word) = &part {
                is_in_prerelease = PRERELEASE_WORDS.contains(&word.as_str());
            }
            if is_in_prerelease {
                prerelease.push(part);
            } else {
                flavour.push(part);
            }
        }
        Some(Self {
            prefix: prefix.to_owned(),
            numbers: numbers.collect::<Option<_>>()?,
            prerelease,
            flavour,
        })
    }

    pub fn is_prerelease(&self) -> bool {
        !self.prerelease.is_empty()
    }

    /// Reads a word such as the `dev` of an image's `1.2-dev` as its flavour, so that it moves to `1.3-dev`.
    pub fn with_variant(mut self) -> Self {
        if matches!(&self.prerelease[..], [Part::Word(word)] if !STAGES.contains(&word.as_str())) {
            self.flavour.append(&mut self.prerelease);
        }
        self
    }

    /// Whether only numbers and the mark of a prerelease differ: `1.3-alpine` is not the next `1.2`.
    pub fn is_of_one_line_with(&self, other: &Self) -> bool {
        let is_alike = |pair: (&Part, &Part)| match pair {
            (Part::Number(_), Part::Number(_)) => true,
            (one, other) => one == other,
        };
        self.prefix == other.prefix
            && self.is_date() == other.is_date()
            && self.flavour.len() == other.flavour.len()
            && self.flavour.iter().zip(&other.flavour).all(is_alike)
    }

    /// How many numbers it has. An image's `1.2` and `1.2.3` are tags of different kinds.
    pub fn precision(&self) -> usize {
        self.numbers.len()
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let length = self.precision().max(other.precision());
        let rank = |version: &Self| {
            let mut numbers = version.numbers.clone();
            numbers.resize(length, 0);
            let suffix = (version.prerelease.clone(), version.flavour.clone());
            (numbers, !version.is_prerelease(), suffix)
        };
        rank(self).cmp(&rank(other))
    }

    fn is_date(&self) -> bool {
        let first = self.numbers.first();
        first.is_some_and(|number| number.to_string().len() >= DATE_DIGITS)
    }
}

/// The runs of digits and the runs of letters.
fn parts(text: &str) -> Option<Vec<Part>> {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    let mut parts = Vec::new();
    for run in text.as_bytes().chunk_by(|a, b| class(a) == class(b)) {
        let run = str::from_utf8(run).ok()?;
        if run.starts_with(|c: char| c.is_ascii_digit()) {
            parts.push(Part::Number(run.parse().ok()?));
        } else if run.starts_with(|c: char| c.is_ascii_alphabetic()) {
            parts.push(Part::Word(run.to_ascii_lowercase()));
        }
    }
    Some(parts)
}

/// Whether `version` starts with the numbers of `track`. Only a date may be cut within a number.
pub fn is_on_track(version: &str, track: &str) -> bool {
    fn from_first_number(text: &str) -> &str {
        let without_epoch = text.rsplit(':').next().unwrap_or(text);
        without_epoch.trim_start_matches(|c: char| !c.is_ascii_digit())
    }
    let is_digit = |c: char| c.is_ascii_digit();
    let (version, track) = (from_first_number(version), from_first_number(track));
    let Some(rest) = version.strip_prefix(track) else {
        return false;
    };
    let is_in_date = track.chars().all(is_digit)
        && version.chars().take_while(|&c| is_digit(c)).count() >= DATE_DIGITS;
    is_in_date || !(track.ends_with(is_digit) && rest.starts_with(is_digit))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        Version::parse(text).unwrap()
    }

    #[test]
    fn each_line_is_in_order() {
        for line in [
            "1.9 1.9.1 1.10.0-alpha.2 1.10.0-beta 1.10.0-rc2 1.10.0-RC10 1.10 2",
            "v1.32.2+k3s1 v1.32.2+k3s2 v1.33.0-rc1+k3s1 v1.33.0+k3s1",
            "1.2-alpine3.9 1.2-alpine3.20 1.3rc1-alpine3.9 1.3-alpine3.9",
            "release-20260817.2 release-20260817.10 release-20261116.0",
        ] {
            let versions: Vec<_> = line.split(' ').map(version).collect();
            for pair in versions.windows(2) {
                assert!(pair[0].is_of_one_line_with(&pair[1]), "{pair:?}");
                assert!(pair[0].compare(&pair[1]).is_lt(), "{pair:?}");
            }
        }
    }

    #[test]
    fn another_flavour_is_another_line() {
        for other in ["2-alpine", "v2", "2-1", "2-abc123f", "20260101", "sha256-2"] {
            assert!(
                !version("1").is_of_one_line_with(&version(other)),
                "{other}"
            );
        }
        for text in [
            "latest",
            "1..2",
            "2 # x",
            "2\"",
            "2:",
            "99999999999999999999",
        ] {
            assert!(Version::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_track_is_whole_numbers_or_the_start_of_a_date() {
        for (version, track, expected) in [
            ("1.29", "1.29", true),
            ("v1.29.3", "1.29", true),
            ("1.29.3", "v1.", true),
            ("1:2.8.3-1", "2.8", true),
            ("1.290", "1.29", false),
            ("10.1", "1", false),
            ("release-20261116.0", "202611", true),
            ("20261116.10", "20261116.1", false),
        ] {
            assert_eq!(is_on_track(version, track), expected, "{version} {track}");
        }
    }
}
