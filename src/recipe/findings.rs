//! Gathers a recipe's faults, so that one run shows them all.

use super::node::YamlNode;
use crate::support::error::{Context, Error, Result, error};
use crate::support::secrets::redact;
use crate::support::text;

/// More findings would bury the first ones, and a file that is no recipe could have very many.
const MAX_FINDINGS: usize = 30;
/// One message shows or underlines at most this many bytes of a recipe.
pub const MAX_QUOTED: usize = 600;

#[derive(Default)]
pub struct Findings {
    errors: Vec<Error>,
    is_cut_short: bool,
}

impl Findings {
    pub fn add(&mut self, error: Error) {
        if self.is_cut_short {
            return;
        }
        let error = fit_to_show(error);
        // A source is decoded for each architecture, and an anchor for each alias, so a fault can come up twice.
        let is_same = |known: &Error| {
            place(known) == place(&error) && known.report().message == error.report().message
        };
        if self.errors.iter().any(is_same) {
            return;
        }
        if self.errors.len() < MAX_FINDINGS {
            self.errors.push(error)
        } else {
            self.is_cut_short = true
        }
    }

    /// Whether further faults would go unshown.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    /// Decodes the value under `key`. `None` if there is none, or if it is at fault.
    pub fn field<T>(
        &mut self,
        table: &YamlNode,
        key: &str,
        decode: impl FnOnce(&YamlNode) -> Result<T>,
    ) -> Option<T> {
        let node = table.get(key)?;
        self.keep(decode(node).at(&node.at))
    }

    /// Decodes each item of the list under `key`.
    pub fn items<T>(
        &mut self,
        table: &YamlNode,
        key: &str,
        mut decode: impl FnMut(&YamlNode) -> Result<T>,
    ) -> Vec<T> {
        let items = table.items_of(key).iter();
        items
            .filter_map(|item| self.keep(decode(item).at(&item.at)))
            .collect()
    }

    /// Fails with all that was found, in the order of the files' lines.
    pub fn finish(mut self) -> Result<()> {
        self.errors.sort_by(|a, b| place(a).cmp(&place(b)));
        let count = self.errors.len();
        if count <= 1 {
            return self.errors.pop().map_or(Ok(()), Err);
        }
        let more = if self.is_cut_short { "more than " } else { "" };
        Err(error!("the recipe has {more}{count} errors").with_findings(self.errors))
    }
}

fn place(error: &Error) -> Option<(&std::path::Path, usize)> {
    let at = error.report().location.as_ref()?;
    Some((&at.file.path, at.span.start))
}

/// Shortens and redacts a message, because it quotes text that may be very long or hold a password.
pub fn fit_to_show(error: Error) -> Error {
    let message = error.to_string();
    let mut masked = redact(&message);
    if masked.len() > MAX_QUOTED {
        let head = masked.floor_char_boundary(MAX_QUOTED / 2);
        let tail = masked.ceil_char_boundary(masked.len() - MAX_QUOTED / 2);
        masked.replace_range(head..tail, "…");
    }
    if masked == message {
        return error;
    }
    let mut clean = Error::new(masked);
    if let Some(at) = &error.report().location {
        clean = clean.at(at);
    }
    if let Some(hint) = &error.report().hint {
        clean = clean.hint(redact(hint));
    }
    clean
}

/// A hint that names the nearest of `known`, or else all of them.
pub fn suggestion(word: &str, known: &[&str]) -> String {
    let start = word
        .get(..word.floor_char_boundary(MAX_QUOTED))
        .unwrap_or(word);
    match text::nearest(start, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("use {}", alternatives(known)),
    }
}

/// Lists words as in "`a`, `b` or `c`".
pub fn alternatives(words: &[&str]) -> String {
    let quoted = |word: &&str| format!("`{word}`");
    match words {
        [first @ .., last] if !first.is_empty() => {
            format!("{} or `{last}`", text::list(first.iter().map(quoted)))
        }
        _ => words.iter().map(quoted).collect(),
    }
}
