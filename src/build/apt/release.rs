//! A suite's signed `Release` file, which vouches for its indexes.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::repository::{DateChecks, Repository, below, is_alias};
use super::stanza::{Stanza, Stanzas};
use crate::remote::net::{self, Expected, Fetcher, Request};
use crate::remote::sign::Keyring;
use crate::support::arch::Arch;
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, Result, error, optional};

const MAX_BYTES: u64 = 16 << 20;
/// How far the clocks of the signer and the builder may differ.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);
/// The forms of an index, in order of preference.
const EXTENSIONS: [&str; 5] = [".xz", ".zst", ".gz", ".bz2", ""];

pub struct Release {
    fields: Stanza,
    files: HashMap<String, (Digest, u64)>,
}

/// One form of an index.
pub struct IndexFile {
    pub extension: &'static str,
    pub digest: Digest,
    size: u64,
    /// The paths at which it may be served, relative to the suite's directory.
    pub paths: Vec<String>,
}

impl IndexFile {
    pub fn expected(&self) -> Expected {
        Expected {
            digest: Some(self.digest),
            size: Some(self.size),
        }
    }
}

impl Release {
    /// Fetches the file, and checks its signature, its suite and its dates.
    pub fn fetch(
        fetcher: &Fetcher<'_>,
        repository: &Repository,
        address: &Request,
        keyring: &Keyring,
    ) -> Result<Self> {
        let request = |name| below(address, &repository.in_suite(name));
        let get = |name| fetcher.get(&request(name), MAX_BYTES);
        let refused = |name| move || format!("cannot trust {}", net::public(&request(name).url));
        let now = Timestamp::now();
        let text = match get("InRelease") {
            Ok(file) => keyring
                .verify_inline(&file, now)
                .context(refused("InRelease"))?,
            Err(absent) if is_absent(&absent) => {
                let file = match get("Release") {
                    Err(error) if is_absent(&error) => {
                        return Err(absent.replace_hint("check the repository's address and suite"));
                    }
                    file => file?,
                };
                let signatures = optional(get("Release.gpg"))?.ok_or_else(|| {
                    error!("it is not signed: there is neither `InRelease` nor `Release.gpg`").hint(
                        "sign the repository, or take its packages as `url` sources with digests",
                    )
                })?;
                keyring
                    .verify_detached(&file, &signatures, now)
                    .context(refused("Release"))?;
                String::from_utf8_lossy(&file).into_owned()
            }
            Err(error) => return Err(error),
        };
        let release = Self::parse(&text)?;
        if !repository.is_flat() {
            release.check_suite(&repository.suite)?;
        }
        release.check_dates(repository.dates, now)?;
        Ok(release)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let fields = Stanzas::new(text.as_bytes()).next();
        let fields = fields.ok_or_else(|| error!("its `Release` is empty"))??;
        // SHA-256 comes last and wins, since the store knows files by it.
        let lines = fields
            .get("SHA512")
            .lines()
            .chain(fields.get("SHA256").lines());
        let files: HashMap<_, _> = lines
            .filter_map(
                |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                    [digest, size, path] => Some((
                        path.trim_start_matches("./").to_owned(),
                        (digest.parse().ok()?, size.parse().ok()?),
                    )),
                    _ => None,
                },
            )
            .collect();
        if files.is_empty() {
            return Err(error!("its `Release` lists no SHA-256 or SHA-512 digest")
                .hint("MD5 and SHA-1 are too weak: ask the repository's owner for SHA-256"));
        }
        Ok(Self { fields, files })
    }

    /// One key signs many suites, so a mirror could serve one in place of another.
    fn check_suite(&self, asked: &str) -> Result<()> {
        let (suite, codename) = (self.fields.get("Suite"), self.fields.get("Codename"));
        let is_asked = |name: &str| name == asked || asked.split('/').any(|part| part == name);
        // Ubuntu gives `noble-proposed` the codename `noble`.
        let is_pocket = suite.starts_with(&format!("{codename}-"));
        let name = if suite.is_empty() { codename } else { suite };
        if name.is_empty() || is_asked(suite) || (is_asked(codename) && !is_pocket) {
            return Ok(());
        }
        Err(
            error!("its `Release` is for the suite `{name}`, not `{asked}`").hint(format!(
                "if that is the one you mean, write `{name}`; else use another mirror"
            )),
        )
    }

    fn check_dates(&self, checks: DateChecks, now: Timestamp) -> Result<()> {
        if !checks.date {
            return Ok(());
        }
        // Like apt, this tolerates a `Date` that cannot be parsed.
        if let Some(date) = parse_date(self.fields.get("Date"))
            && date.duration_since(now) > CLOCK_SKEW
        {
            return Err(
                error!("its `Release` is not valid yet: its `Date` is {date}")
                    .hint("set this machine's clock, or `Check-Date: no` in the base's apt source"),
            );
        }
        let written = self.fields.get("Valid-Until");
        if !checks.valid_until || written.is_empty() {
            return Ok(());
        }
        match parse_date(written) {
            Some(end) if now <= end => Ok(()),
            Some(end) => Err(error!("its `Release` has expired: its `Valid-Until` is {end}")),
            None => Err(error!("its `Valid-Until`, `{written}`, is not a date")),
        }
        .hint("use a mirror that is up to date; for a snapshot, set `Check-Valid-Until: no` in the base's apt source")
    }

    pub fn origin(&self) -> &str {
        self.fields.get("Origin")
    }

    /// The name that still means this suite once Debian's `stable` has moved on.
    pub fn lasting_name<'a>(&'a self, asked: &'a str) -> &'a str {
        let codename = self.fields.get("Codename");
        if self.origin() == "Debian" && is_alias(asked) && !codename.is_empty() {
            codename
        } else {
            asked
        }
    }

    /// False for backports and the like, whose packages are a last resort.
    pub fn is_automatic(&self) -> bool {
        self.fields.flag("NotAutomatic") != Some(true)
    }

    /// The directories of a component that may hold an index for `arch`.
    pub fn directories(&self, component: &str, arch: Arch) -> Vec<String> {
        let mut directories = vec![format!("{component}/binary-{arch}/")];
        // Debian's security suites list an index for `all` without declaring it, and apt ignores that one.
        let declared = self.fields.get("Architectures");
        let has_all = declared.is_empty() || declared.split_whitespace().any(|name| name == "all");
        if has_all && self.fields.get("No-Support-for-Architecture-all") != "Packages" {
            directories.push(format!("{component}/binary-all/"));
        }
        directories
    }

    /// The forms of the index in `directory`, which is empty or ends in `/`.
    pub fn index_files(&self, directory: &str) -> Vec<IndexFile> {
        let by_hash = self.fields.flag("Acquire-By-Hash") == Some(true);
        let form = |extension| {
            let path = format!("{directory}Packages{extension}");
            let &(digest, size) = self.files.get(&path)?;
            let hashed = by_hash.then(|| match digest {
                Digest::Sha256(digest) => format!("{directory}by-hash/SHA256/{digest}"),
                Digest::Sha512(digest) => format!("{directory}by-hash/SHA512/{digest}"),
            });
            Some(IndexFile {
                extension,
                digest,
                size,
                paths: hashed.into_iter().chain([path]).collect(),
            })
        };
        EXTENSIONS.into_iter().filter_map(form).collect()
    }

    /// What the suite says that it has, for a message.
    pub fn offer(&self) -> String {
        let [components, architectures] =
            ["Components", "Architectures"].map(|field| self.fields.get(field));
        format!("it lists the components `{components}` and the architectures `{architectures}`")
    }
}

/// An object store that may not be listed answers 403 for a file that it lacks.
pub fn is_absent(error: &Error) -> bool {
    error.is_not_found() || error.is_forbidden()
}

/// RFC 2822, as loosely as archives write it: `Thu, 21 Apr 2022  7:16:08 UTC`.
fn parse_date(text: &str) -> Option<Timestamp> {
    let text = text.split_once(',').map_or(text, |(_, rest)| rest);
    let words: Vec<_> = text.split_whitespace().collect();
    let (day, month, year, time, zone) = match words[..] {
        [day, month, year, time] | [day, month, year, time, "UTC" | "Z"] => {
            (day, month, year, time, "+0000")
        }
        [day, month, year, time, zone] => (day, month, year, time, zone),
        _ => return None,
    };
    jiff::fmt::rfc2822::DateTimeParser::new()
        .parse_timestamp(format!("{day} {month} {year} {time:0>8} {zone}"))
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_as_archives_write_them() {
        for text in [
            "Thu, 21 Apr 2022 07:16:08 UTC",
            "Thu, 21 Apr 2022  7:16:08 UTC",
            "Mon, 21 Apr 2022 07:16:08 GMT",
            "21 Apr 2022 09:16:08 +0200",
        ] {
            assert_eq!(
                parse_date(text),
                "2022-04-21T07:16:08Z".parse().ok(),
                "{text}"
            );
        }
    }

    #[test]
    fn the_index_for_all_is_read_only_where_the_others_lack_its_packages() {
        for (fields, expected) in [
            ("Origin: Nameless", true),
            ("Architectures: all amd64", true),
            ("Architectures: amd64", false),
            (
                "Architectures: all amd64\nNo-Support-for-Architecture-all: Packages",
                false,
            ),
        ] {
            let text = format!("{fields}\nSHA256:\n {} 0 Packages\n", "0".repeat(64));
            let directories = Release::parse(&text)
                .unwrap()
                .directories("main", Arch::Amd64);
            assert_eq!(
                directories.contains(&"main/binary-all/".to_owned()),
                expected,
                "{fields}"
            );
        }
    }

    #[test]
    fn a_release_stands_only_for_its_own_suite() {
        for (names, asked, expected) in [
            ("Suite: stable\nCodename: trixie", "trixie", true),
            ("Suite: stable\nCodename: trixie", "stable", true),
            ("Suite: stable\nCodename: trixie", "trixie-security", false),
            ("Suite: oldstable\nCodename: buster", "buster/updates", true),
            ("Suite: noble-proposed\nCodename: noble", "noble", false),
            (
                "Suite: noble-updates\nCodename: noble",
                "noble-updates",
                true,
            ),
            ("Codename: sid", "trixie", false),
            ("Origin: Nameless", "trixie", true),
        ] {
            let text = format!("{names}\nSHA256:\n {} 0 Packages\n", "0".repeat(64));
            let verdict = Release::parse(&text).unwrap().check_suite(asked);
            assert_eq!(verdict.is_ok(), expected, "{names} as {asked}");
        }
    }
}
