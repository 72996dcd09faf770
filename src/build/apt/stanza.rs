//! Streams the paragraphs of a deb822 file.

use std::io::{BufRead, Read};

use deb822_fast::Paragraph;

use crate::support::error::{Result, error};
use crate::support::text;

/// Bounds a line, and what is kept of a paragraph.
const MAX_BYTES: usize = 16 << 20;

pub struct Stanza {
    /// The line on which the paragraph starts, from 1.
    pub line: usize,
    fields: Paragraph,
}

impl Stanza {
    /// A field's value, or nothing. Names match in either case.
    pub fn get(&self, name: &str) -> &str {
        self.fields.get(name).unwrap_or_default().trim()
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        boolean(self.get(name))
    }
}

/// Reads yes and no as apt does.
pub fn boolean(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "yes" | "true" | "with" | "on" | "enable" | "1" => Some(true),
        "no" | "false" | "without" | "off" | "disable" | "0" => Some(false),
        _ => None,
    }
}

/// Unlike deb822-fast's own reader, it counts lines, bounds memory, tolerates text that is not UTF-8,
/// and parses only the fields that are wanted.
pub struct Stanzas<'a, R> {
    reader: R,
    wanted: Option<&'a [&'a str]>,
    line: usize,
}

impl<'a, R: BufRead> Stanzas<'a, R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            wanted: None,
            line: 0,
        }
    }

    pub fn only(mut self, fields: &'a [&'a str]) -> Self {
        self.wanted = Some(fields);
        self
    }

    fn wants(&self, line: &[u8]) -> bool {
        let starts = |name: &&str| {
            line.get(name.len()) == Some(&b':')
                && line[..name.len()].eq_ignore_ascii_case(name.as_bytes())
        };
        self.wanted.is_none_or(|names| names.iter().any(starts))
    }

    fn read(&mut self) -> Result<Option<Stanza>> {
        let (mut kept, mut bytes) = (String::new(), Vec::new());
        let (mut start, mut keeping) = (0, true);
        loop {
            bytes.clear();
            let mut bounded = self.reader.by_ref().take(MAX_BYTES as u64 + 1);
            let count = bounded.read_until(b'\n', &mut bytes)?;
            self.line += 1;
            if count + kept.len() > MAX_BYTES {
                let limit = text::size(MAX_BYTES as u64);
                return Err(error!("line {}: a paragraph is over {limit}", self.line));
            }
            let line = bytes.trim_ascii_end();
            match line.first() {
                None if !kept.is_empty() => break,
                None if count == 0 => return Ok(None),
                None | Some(b'#') => continue,
                Some(b' ' | b'\t') if kept.is_empty() && line.trim_ascii().starts_with(b"#") => {
                    continue;
                }
                Some(b' ' | b'\t') => {}
                Some(_) => keeping = self.wants(line),
            }
            if keeping {
                if kept.is_empty() {
                    start = self.line;
                }
                kept.push_str(&String::from_utf8_lossy(line));
                kept.push('\n');
            }
        }
        // The parser's message quotes the line, which may hold a password.
        let fields = kept.parse().map_err(|_| {
            error!("the paragraph at line {start} is not made of `Name: value` lines")
        })?;
        Ok(Some(Stanza {
            line: start,
            fields,
        }))
    }
}

impl<R: BufRead> Iterator for Stanzas<'_, R> {
    type Item = Result<Stanza>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unwanted_fields_are_passed_over_with_their_continuations() {
        let text = b"\n# note\npackage: a \r\nDescription: caf\xe9\n Depends: no\nDepends: b,\n c\n \nPackage: d";
        let stanzas = Stanzas::new(&text[..]).only(&["Package", "Depends"]);
        let found: Vec<_> = stanzas
            .map(Result::unwrap)
            .map(|stanza| {
                let [name, depends] = ["Package", "Depends"].map(|field| stanza.get(field));
                format!("{} {name} {depends}", stanza.line)
            })
            .collect();
        assert_eq!(found, ["3 a b,\nc", "9 d "]);
    }
}
