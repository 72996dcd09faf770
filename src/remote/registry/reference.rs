//! The name of an image: `HOST/REPOSITORY:TAG@DIGEST`.

use std::fmt;
use std::str::FromStr;

use url::Url;

use crate::support::digest::Sha256;
use crate::support::error::{Error, Result, error};
use crate::support::text::serde_as_text;

pub(super) const DOCKER_HUB: &str = "docker.io";
/// All of Docker Hub's names. The first is the one that serves the API.
pub(super) const DOCKER_HUB_HOSTS: [&str; 3] =
    ["registry-1.docker.io", "index.docker.io", DOCKER_HUB];
const SCHEMES: [&str; 2] = ["oci://", "docker://"];
const LONGEST_NAME: usize = 255;
const LONGEST_TAG: usize = 128;
const FORM: &str = "write it as HOST/REPOSITORY:TAG or HOST/REPOSITORY@sha256:HEX";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag(String);

impl FromStr for Tag {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        if (1..=LONGEST_TAG).contains(&text.len())
            && text.chars().all(is_legal)
            && !text.starts_with(['.', '-'])
        {
            return Ok(Self(text.to_owned()));
        }
        Err(error!("`{}` is not a tag", text.escape_debug()).hint(format!(
            "use up to {LONGEST_TAG} letters, digits, `_`, `.` and `-`, and start with none of the last two"
        )))
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Where there is a digest, it decides. With neither a tag nor a digest, `latest` is read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The host is in lower case, and has its port.
    pub(super) host: String,
    pub(super) repository: String,
    pub tag: Option<Tag>,
    pub digest: Option<Sha256>,
}

impl Reference {
    /// Reads `text` only if it has a scheme or a host, so that a mistyped path asks no registry.
    pub fn explicit(text: &str) -> Option<Result<Self>> {
        let has_host = |(first, _): (&str, &str)| is_host(first) && !first.starts_with('.');
        let has_scheme = without_scheme(text) != text;
        let is_explicit = has_scheme || text.split_once('/').is_some_and(has_host);
        is_explicit.then(|| text.parse())
    }

    /// `HOST/REPOSITORY`
    pub fn name(&self) -> String {
        format!("{}/{}", self.host, self.repository)
    }

    /// Names a manifest of the same repository.
    pub fn at(&self, digest: Sha256) -> Self {
        Self {
            tag: None,
            digest: Some(digest),
            ..self.clone()
        }
    }

    /// Names a tag of the same repository.
    pub fn tagged(&self, tag: Tag) -> Self {
        Self {
            tag: Some(tag),
            digest: None,
            ..self.clone()
        }
    }

    pub fn manifest_name(&self) -> ManifestName {
        match (self.digest, &self.tag) {
            (Some(digest), _) => ManifestName::Digest(digest),
            (None, Some(tag)) => ManifestName::Tag(tag.clone()),
            (None, None) => ManifestName::Tag(Tag("latest".to_owned())),
        }
    }
}

/// Names a manifest within a repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ManifestName {
    Tag(Tag),
    Digest(Sha256),
}

impl fmt::Display for ManifestName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tag) => tag.fmt(f),
            Self::Digest(digest) => write!(f, "sha256:{digest}"),
        }
    }
}

pub(super) fn without_scheme(text: &str) -> &str {
    let stripped = SCHEMES.iter().find_map(|scheme| text.strip_prefix(scheme));
    stripped.unwrap_or(text)
}

/// Whether the first part of a name is a host, by Docker's rule.
pub(super) fn is_host(part: &str) -> bool {
    part.contains(['.', ':']) || part.eq_ignore_ascii_case("localhost")
}

/// Puts a host in lower case, and gives Docker Hub one name.
pub(super) fn normal_host(host: &str) -> String {
    let host = host.to_ascii_lowercase();
    if DOCKER_HUB_HOSTS.contains(&host.as_str()) {
        return DOCKER_HUB.to_owned();
    }
    host
}

fn is_legal_host(host: &str) -> bool {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "-_.:[]".contains(c);
    host.chars().all(is_legal)
        && !host.starts_with('.')
        && !host.ends_with(':')
        && Url::parse(&format!("https://{host}/")).is_ok()
}

/// A component is runs of lower-case letters and digits, joined by `.`, `_`, `__` or dashes.
fn is_legal_component(part: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let joins = |run: &str| matches!(run, "." | "_" | "__") || run.chars().all(|c| c == '-');
    part.starts_with(is_plain) && part.ends_with(is_plain) && part.split(is_plain).all(joins)
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = without_scheme(text.trim());
        let (rest, digest) = match text.split_once('@') {
            None => (text, None),
            // What comes before this `@` may be a password, so it is not repeated.
            Some((_, after)) if after.contains(['/', '@', '.']) || !after.contains(':') => {
                return Err(error!("only a digest may follow the `@` of a reference")
                    .hint(format!("{FORM}; give credentials with `docker login`")));
            }
            Some((rest, digest)) => (rest, Some(digest.parse()?)),
        };
        let shown = text.escape_debug();
        if rest.contains("://") {
            return Err(
                error!("`{shown}` is an address, not a reference").hint(format!(
                    "{FORM}; for a registry without TLS, add `--plain-http`"
                )),
            );
        }
        let (host, path) = match rest.split_once('/') {
            Some((first, path)) if is_host(first) => (normal_host(first), path),
            None if rest.split(':').next().is_some_and(is_host) => {
                return Err(error!("`{shown}` names no repository").hint(FORM));
            }
            _ => (DOCKER_HUB.to_owned(), rest),
        };
        if !is_legal_host(&host) {
            return Err(error!("`{shown}` does not start with a registry's host").hint(FORM));
        }
        let (repository, tag) = match path.split_once(':') {
            Some((repository, tag)) => (repository, Some(tag.parse()?)),
            None => (path, None),
        };
        if repository.len() > LONGEST_NAME || !repository.split('/').all(is_legal_component) {
            return Err(error!("`{shown}` has no valid repository name")
                .hint("use lower-case letters and digits, joined by `/`, `.`, `_` or `-`"));
        }
        let repository = if host == DOCKER_HUB && !repository.contains('/') {
            format!("library/{repository}")
        } else {
            repository.to_owned()
        };
        Ok(Self {
            host,
            repository,
            tag,
            digest,
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        if let Some(digest) = self.digest {
            write!(f, "@sha256:{digest}")?;
        }
        Ok(())
    }
}

serde_as_text!(Reference);

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String> {
        let hex = "ab".repeat(32);
        let reference: Reference = text.replace("HEX", &hex).parse()?;
        Ok(reference.to_string().replace(&hex, "HEX"))
    }

    #[test]
    fn names_get_dockers_defaults() {
        for (text, expected) in [
            ("debian", "docker.io/library/debian"),
            ("debian:13.1", "docker.io/library/debian:13.1"),
            ("docker://me/tool", "docker.io/me/tool"),
            ("index.docker.io/debian", "docker.io/library/debian"),
            ("localhost/a", "localhost/a"),
            ("oci://Example.ORG/a/b__c:V_1", "example.org/a/b__c:V_1"),
            ("[::1]:5000/a--b@sha256:HEX", "[::1]:5000/a--b@sha256:HEX"),
            ("host:5000/a:1@sha256:HEX", "host:5000/a:1@sha256:HEX"),
        ] {
            assert_eq!(read(text).unwrap(), expected);
        }
    }

    #[test]
    fn a_bad_name_says_what_is_wrong() {
        for (text, message) in [
            ("", "no valid repository name"),
            ("example.org/Tool", "no valid repository name"),
            ("example.org/a/../b", "no valid repository name"),
            ("example.org/a/", "no valid repository name"),
            ("example.org/a:1+2", "is not a tag"),
            ("example.org/a:", "is not a tag"),
            ("example.org/a@sha256:12", "not a sha256 digest"),
            ("example.org:http/a", "registry's host"),
            ("./output/demo", "registry's host"),
            ("localhost:5000", "names no repository"),
            ("https://example.org/a", "is an address"),
            ("me:hunter2@example.org/a", "only a digest"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.contains(message), "{text}: {error}");
            assert!(!error.contains("hunter2"));
        }
    }

    #[test]
    fn a_path_is_not_taken_for_a_reference() {
        for text in ["output/demo", "./a/b", "../a", "/srv/a.b/c", "demo.raw"] {
            assert!(Reference::explicit(text).is_none(), "{text}");
        }
        for text in ["oci://debian", "localhost/a", "127.0.0.1:5000/a:1"] {
            assert!(Reference::explicit(text).unwrap().is_ok(), "{text}");
        }
    }
}
