//! The format of os-release and extension-release files, and systemd's rule for matching the two.

use std::collections::BTreeMap;
use std::fmt;

use crate::image::tree::{ImagePath, View};
use crate::support::arch::Arch;
use crate::support::error::Result;

/// The `ID` or `ARCHITECTURE` that every host accepts.
pub const WILDCARD: &str = "_any";
/// The first systemd that merges extensions.
pub const FIRST_SYSTEMD: u32 = 248;
/// The first systemd that knows [`WILDCARD`].
pub const FIRST_SYSTEMD_WITH_WILDCARD: u32 = 252;
/// The first systemd that is known to match an image's `ID` against the host's `ID_LIKE`.
const FIRST_SYSTEMD_WITH_ID_LIKE: u32 = 257;

/// The fields of an os-release or extension-release file. `Display` writes the file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OsRelease(pub BTreeMap<String, String>);

/// The field for which a host passes over an image.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Mismatch {
    pub field: &'static str,
    pub host: Option<String>,
    pub image: Option<String>,
}

impl OsRelease {
    /// Like systemd, passes over lines that are no assignments, and lets a later value win.
    pub fn parse(text: &str) -> Self {
        let assignments = text.lines().filter_map(|line| {
            let (key, value) = line.split_once('=')?;
            let key = key.trim();
            let is_name = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            (is_name && !key.is_empty()).then(|| (key.to_owned(), unquote(value.trim())))
        });
        Self(assignments.collect())
    }

    /// The os-release of a root file system, if it has one.
    pub fn of_root(root: &dyn View) -> Result<Option<Self>> {
        for path in ["/etc/os-release", "/usr/lib/os-release"] {
            if let Some(bytes) = root.read(&ImagePath::fixed(path), 1 << 20)? {
                let text = crate::support::text::decode(&bytes)
                    .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
                return Ok(Some(Self::parse(&text)));
            }
        }
        Ok(None)
    }

    /// An empty value counts as none.
    pub fn get(&self, key: &str) -> Option<&str> {
        let value = self.0.get(key).map(String::as_str);
        value.filter(|value| !value.is_empty())
    }

    /// Whether a booted host with this os-release merges an image with that extension-release.
    /// Without a systemd version, it is taken to be one that knows `_any` and not `ID_LIKE`.
    pub fn accepts(&self, image: &Self, arch: Arch, systemd: Option<u32>) -> Result<(), Mismatch> {
        let systemd = systemd.unwrap_or(FIRST_SYSTEMD_WITH_WILDCARD);
        let differs = |field, host: Option<&str>| {
            Err(Mismatch {
                field,
                host: host.map(str::to_owned),
                image: image.get(field).map(str::to_owned),
            })
        };
        let has_word = |words: &str, word| words.split_whitespace().any(|each| each == word);

        if image
            .get("SYSEXT_SCOPE")
            .is_some_and(|scopes| !has_word(scopes, "system"))
        {
            return differs("SYSEXT_SCOPE", Some("system"));
        }
        if systemd >= FIRST_SYSTEMD_WITH_WILDCARD {
            let wanted = image.get("ARCHITECTURE").unwrap_or(WILDCARD);
            if wanted != WILDCARD && wanted != arch.systemd_name() {
                return differs("ARCHITECTURE", Some(arch.systemd_name()));
            }
            if image.get("ID") == Some(WILDCARD) {
                return Ok(());
            }
        }
        let like = self
            .get("ID_LIKE")
            .filter(|_| systemd >= FIRST_SYSTEMD_WITH_ID_LIKE);
        let is_own = |id| self.get("ID") == Some(id) || like.is_some_and(|ids| has_word(ids, id));
        if !image.get("ID").is_some_and(is_own) {
            return differs("ID", self.get("ID"));
        }
        let field = match (self.get("SYSEXT_LEVEL"), image.get("SYSEXT_LEVEL")) {
            (Some(_), Some(_)) => "SYSEXT_LEVEL",
            _ => "VERSION_ID",
        };
        match self.get(field) {
            Some(own) if image.get(field) != Some(own) => differs(field, Some(own)),
            _ => Ok(()),
        }
    }
}

/// Undoes quotes and backslashes as systemd does: a `#` is text, and so is a quote after bare text.
fn unquote(value: &str) -> String {
    let mut text = String::new();
    let (mut quote, mut is_bare) = (None, false);
    let mut chars = value.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, '"' | '\'') if !is_bare => quote = Some(c),
            (None, ' ' | '\t') if !is_bare => {}
            (Some(open), _) if open == c => quote = None,
            (None, _) => {
                is_bare = true;
                text.extend(if c == '\\' { chars.next() } else { Some(c) });
            }
            (Some('"'), '\\') => match chars.next() {
                Some(escaped @ ('"' | '\\' | '$' | '`')) => text.push(escaped),
                other => text.extend(std::iter::once('\\').chain(other)),
            },
            _ => text.push(c),
        }
    }
    text
}

impl fmt::Display for OsRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (key, value) in &self.0 {
            if value
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
            {
                writeln!(f, "{key}={value}")?;
                continue;
            }
            write!(f, "{key}=\"")?;
            for c in value.chars() {
                match c {
                    '"' | '\\' | '$' | '`' => write!(f, "\\{c}")?,
                    // The format has no way to write these.
                    _ if c.is_control() => f.write_str(" ")?,
                    _ => write!(f, "{c}")?,
                }
            }
            f.write_str("\"\n")?;
        }
        Ok(())
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |value: &Option<String>| match value {
            Some(value) => format!("`{value}`"),
            None => "not set".to_owned(),
        };
        let (image, host) = (shown(&self.image), shown(&self.host));
        write!(
            f,
            "{} is {image} in the image and {host} on the node",
            self.field
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_a_shell_would() {
        let file = OsRelease::parse(
            "# ID=no\nID=old\n ID = 'a b'\nnoise\nA=\"x \\\"y\\\" \\$z \\n\"\nB=a\\ b \t\nC=\n",
        );
        assert_eq!(file.get("ID"), Some("a b"));
        assert_eq!(file.get("A"), Some("x \"y\" $z \\n"));
        assert_eq!(file.get("B"), Some("a b"));
        assert_eq!(file.get("C"), None);
        assert_eq!(OsRelease::parse(&file.to_string()), file);
    }

    #[test]
    fn a_value_cannot_add_a_field() {
        let file = OsRelease([("A".to_owned(), "1\nID=x".to_owned())].into());
        assert_eq!(file.to_string(), "A=\"1 ID=x\"\n");
    }

    #[test]
    fn what_follows_a_value_is_read_as_systemd_reads_it() {
        let file = OsRelease::parse("A=\"a\" # b\nB=a # 'b'\nC='a' \"b\"");
        assert_eq!(Vec::from_iter(file.0.values()), ["a# b", "a # 'b'", "ab"]);
    }

    #[test]
    fn a_host_names_the_field_that_differs() {
        let file = |fields: &str| OsRelease::parse(&fields.replace(' ', "\n"));
        let debian = "ID=debian VERSION_ID=13";
        let flatcar = "ID=flatcar VERSION_ID=4081 SYSEXT_LEVEL=1.0";
        let ubuntu = "ID=ubuntu ID_LIKE=debian VERSION_ID=13";
        for (host, image, systemd, field) in [
            (debian, debian, 257, None),
            (debian, "ID=_any VERSION_ID=1", 252, None),
            (debian, "ID=_any", 249, Some("ID")),
            (debian, "ID=_any ARCHITECTURE=x86-64", 257, None),
            (
                debian,
                "ID=_any ARCHITECTURE=arm64",
                257,
                Some("ARCHITECTURE"),
            ),
            (
                debian,
                "ID=_any SYSEXT_SCOPE=initrd",
                257,
                Some("SYSEXT_SCOPE"),
            ),
            (debian, "VERSION_ID=13", 257, Some("ID")),
            (debian, "ID=debian", 257, Some("VERSION_ID")),
            (debian, "ID=debian SYSEXT_LEVEL=1", 257, Some("VERSION_ID")),
            ("ID=debian", debian, 257, None),
            (
                flatcar,
                "ID=flatcar SYSEXT_LEVEL=1.0 VERSION_ID=1",
                255,
                None,
            ),
            (
                flatcar,
                "ID=flatcar SYSEXT_LEVEL=1",
                255,
                Some("SYSEXT_LEVEL"),
            ),
            (flatcar, "ID=flatcar VERSION_ID=4081", 255, None),
            (ubuntu, debian, 256, Some("ID")),
            (ubuntu, debian, 257, None),
        ] {
            let verdict = file(host).accepts(&file(image), Arch::Amd64, Some(systemd));
            assert_eq!(
                verdict.err().map(|mismatch| mismatch.field),
                field,
                "{host}; {image}"
            );
        }
        let mismatch = file(debian).accepts(&file("ID=debian"), Arch::Amd64, None);
        assert_eq!(
            mismatch.unwrap_err().to_string(),
            "VERSION_ID is not set in the image and `13` on the node"
        );
    }
}
