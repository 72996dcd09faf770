//! Text as people save it, and the helpers that messages share.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::support::error::{Context, Result, SourceText, error};

/// Decodes UTF-8, or UTF-16 where a byte order mark says so, and turns every line end into `\n`.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_malformed {
        let sound = text
            .chars()
            .take_while(|&c| c != char::REPLACEMENT_CHARACTER);
        let line = sound.filter(|&c| c == '\n').count() + 1;
        return Err(
            error!("line {line} is not {} text", encoding.name()).hint("save the file as UTF-8")
        );
    }
    Ok(text)
}

/// Reads to the end, and refuses more than `limit` bytes.
pub fn read_limited(reader: impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader
        .take(limit.saturating_add(1))
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(error!("it is larger than the limit of {}", size(limit)));
    }
    Ok(bytes)
}

/// Reads a text file of at most `limit` bytes. A missing file is a "not found" error.
pub fn read_file(path: &Path, limit: u64) -> Result<Arc<SourceText>> {
    let file = crate::support::disk::open(path)?;
    let text = read_limited(file, limit)
        .and_then(|bytes| decode(&bytes))
        .context(|| format!("cannot read {}", path.display()))?;
    let path = path.to_owned();
    Ok(Arc::new(SourceText { path, text }))
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let distance = |candidate: &str| strsim::damerau_levenshtein(&word, &candidate.to_lowercase());
    candidates
        .into_iter()
        .min_by_key(|candidate| distance(candidate))
        .filter(|candidate| distance(candidate) <= candidate.len().div_ceil(3).max(2))
}

/// A byte count for people, such as `81.3 MiB`.
pub fn size(bytes: u64) -> String {
    let units = [("GiB", 30), ("MiB", 20), ("KiB", 10)];
    match units.into_iter().find(|(_, shift)| bytes >> shift > 0) {
        Some((unit, shift)) if bytes.is_multiple_of(1 << shift) => {
            format!("{} {unit}", bytes >> shift)
        }
        Some((unit, shift)) => format!("{:.1} {unit}", bytes as f64 / f64::from(1 << shift)),
        None => format!("{bytes} B"),
    }
}

/// Escapes control characters, for text that may come from anyone.
pub fn printable(text: &str) -> String {
    let shown = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(shown).collect()
}

/// Items joined by commas.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// `word` as a hint must spell it, for it to be pasted into a list or a map in a recipe.
pub fn yaml_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-+=".contains(c);
    if word.chars().all(is_plain) {
        word.to_owned()
    } else {
        serde_json::Value::from(word).to_string()
    }
}

/// `text` as one word of a POSIX shell.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./:@+,".contains(c))
    {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', "'\\''"))
    }
}

/// Implements `Serialize` and `Deserialize` through a type's `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let wide = |text: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            text.encode_utf16().flat_map(unit).collect()
        };
        for bytes in [
            "a: é\nb\n".into(),
            "\u{feff}a: é\r\nb\r\n".into(),
            "a: é\rb\r".into(),
            wide("\u{feff}a: é\r\nb\r\n", u16::to_le_bytes),
            wide("\u{feff}a: é\nb\n", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "a: é\nb\n");
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        let error = decode(b"a\ncaf\xe9\n").unwrap_err();
        assert_eq!(error.to_string(), "line 2 is not UTF-8 text");
    }

    #[test]
    fn only_a_near_word_is_suggested() {
        assert_eq!(nearest("handelrs", ["base", "handlers"]), Some("handlers"));
        assert_eq!(nearest("zebra", ["base", "handlers"]), None);
    }
}
