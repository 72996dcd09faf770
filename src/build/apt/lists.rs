//! apt's source lists, in the one-line format and in deb822.

use std::collections::BTreeMap;

use super::stanza::{Stanza, Stanzas, boolean};
use crate::support::arch::Arch;
use crate::support::error::{Result, error};

/// Each option's name in the one-line format, and in deb822.
const OPTIONS: [(&str, &str); 7] = [
    ("arch", "Architectures"),
    ("arch+", "Architectures-Add"),
    ("arch-", "Architectures-Remove"),
    ("signed-by", "Signed-By"),
    ("trusted", "Trusted"),
    ("check-date", "Check-Date"),
    ("check-valid-until", "Check-Valid-Until"),
];

/// One suite at one address, as written.
#[derive(Clone, Debug)]
pub struct Listed {
    pub line: usize,
    pub uri: String,
    pub suite: String,
    pub components: Vec<String>,
    /// The options, by their names in the one-line format.
    options: BTreeMap<String, String>,
}

impl Listed {
    pub fn option(&self, name: &str) -> &str {
        self.options.get(name).map_or("", String::as_str)
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        boolean(self.option(name))
    }

    pub fn serves(&self, arch: Arch) -> bool {
        let has =
            |option, name| words(self.option(option)).any(|word| word.eq_ignore_ascii_case(name));
        let by_default = self.option("arch").is_empty() || has("arch", "all");
        (by_default || has("arch", arch.name()) || has("arch+", arch.name()))
            && !has("arch-", arch.name())
    }

    fn checked(self) -> Result<Self> {
        let fault = match (self.suite.ends_with('/'), self.components.is_empty()) {
            (true, false) => "a suite that ends in `/` takes no component",
            (false, true) => "a component, such as `main`, is missing",
            _ => return Ok(self),
        };
        Err(error!("line {}: {fault}", self.line))
    }
}

/// The items of a list with commas or blanks.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ' ', '\t', '\n'])
        .filter(|word| !word.is_empty())
}

/// A faulty entry spoils no other. Messages quote nothing, since an address may hold a password.
pub fn parse_one_line(text: &str) -> Vec<Result<Listed>> {
    let entries = text
        .lines()
        .zip(1..)
        .map(|(text, line)| one_line(text, line));
    entries.filter_map(Result::transpose).collect()
}

fn one_line(text: &str, line: usize) -> Result<Option<Listed>> {
    let malformed = || error!("line {line} is not `deb [OPTIONS] ADDRESS SUITE COMPONENT…`");
    let text = text.split('#').next().unwrap_or_default().trim();
    let (kind, rest) = text.split_at(text.find([' ', '\t', '[']).unwrap_or(text.len()));
    match kind.to_ascii_lowercase().as_str() {
        "deb" => {}
        "" | "deb-src" => return Ok(None),
        _ => return Err(malformed()),
    }
    let (options, rest) = match rest.trim_start().strip_prefix('[') {
        Some(rest) => rest.split_once(']').ok_or_else(malformed)?,
        None => ("", rest),
    };
    let options = quoted_words(options).into_iter().map(|option| {
        let (name, value) = option.split_once('=').ok_or_else(malformed)?;
        Ok((name.to_ascii_lowercase(), value.to_owned()))
    });
    let mut words = quoted_words(rest).into_iter();
    let listed = Listed {
        line,
        options: options.collect::<Result<_>>()?,
        uri: words.next().ok_or_else(malformed)?,
        suite: words.next().ok_or_else(malformed)?,
        components: words.collect(),
    };
    listed.checked().map(Some)
}

/// Splits at the blanks outside double quotes.
pub fn quoted_words(text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let words = text.split(|letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    });
    words
        .filter(|word| !word.is_empty())
        .map(|word| word.replace('"', ""))
        .collect()
}

/// Like [`parse_one_line`], for a `.sources` file.
pub fn parse_deb822(text: &str) -> Vec<Result<Listed>> {
    Stanzas::new(text.as_bytes())
        .flat_map(
            |stanza| match stanza.and_then(|stanza| paragraph(&stanza)) {
                Ok(entries) => entries.into_iter().map(Listed::checked).collect(),
                Err(error) => vec![Err(error)],
            },
        )
        .collect()
}

fn paragraph(stanza: &Stanza) -> Result<Vec<Listed>> {
    let line = stanza.line;
    let required = |name| match quoted_words(stanza.get(name)) {
        words if words.is_empty() => Err(error!("the paragraph at line {line} lacks `{name}`")),
        words => Ok(words),
    };
    if stanza.flag("Enabled") == Some(false)
        || !required("Types")?
            .iter()
            .any(|kind| kind.eq_ignore_ascii_case("deb"))
    {
        return Ok(Vec::new());
    }
    let options = OPTIONS.map(|(name, field)| (name.to_owned(), stanza.get(field).to_owned()));
    let mut entries = Vec::new();
    for uri in required("URIs")? {
        entries.extend(required("Suites")?.into_iter().map(|suite| Listed {
            line,
            uri: uri.clone(),
            suite,
            components: quoted_words(stanza.get("Components")),
            options: options.clone().into(),
        }));
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(entries: Vec<Result<Listed>>) -> Vec<String> {
        let show = |entry: Listed| {
            let (key, serves) = (entry.option("signed-by"), entry.serves(Arch::Arm64));
            format!(
                "{} {} {:?} {key} {serves}",
                entry.uri, entry.suite, entry.components
            )
        };
        entries
            .into_iter()
            .map(|entry| entry.map_or_else(|error| error.to_string(), show))
            .collect()
    }

    #[test]
    fn one_line_entries_are_read_one_by_one() {
        let text = "# a comment\n\
            deb [ arch=amd64,i386 signed-by=\"/a b.gpg\" ] http://a s main contrib # why\n\
            deb-src http://a s main\n\
            deb http://me:pw@a s\n\
            \tdeb\t[arch=amd64 arch+=ARM64]file:/b ./\n\
            dbe http://a s main";
        assert_eq!(
            shown(parse_one_line(text)),
            [
                r#"http://a s ["main", "contrib"] /a b.gpg false"#,
                "line 4: a component, such as `main`, is missing",
                "file:/b ./ []  true",
                "line 6 is not `deb [OPTIONS] ADDRESS SUITE COMPONENT…`",
            ]
        );
    }

    #[test]
    fn a_paragraph_stands_for_each_address_and_suite() {
        let text = "Types: deb-src deb\n# note\nuris: http://a\nSuites: s\n t\nComponents: main\n\
            Architectures-Remove: arm64\nSigned-By: /k.asc\n\n\
            Enabled: no\nTypes: deb\nURIs: http://off\nSuites: s/\n\n\
            Types: deb\nSuites: s/";
        assert_eq!(
            shown(parse_deb822(text)),
            [
                r#"http://a s ["main"] /k.asc false"#,
                r#"http://a t ["main"] /k.asc false"#,
                "the paragraph at line 15 lacks `URIs`",
            ]
        );
    }
}
