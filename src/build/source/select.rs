//! Which entries of a source a `from` takes.

use crate::image::tree::{ImagePath, PathPattern};
use crate::recipe::{FileOrigin, FileRule};
use crate::support::error::{Context, Located, Result};

pub struct Selector {
    /// `None` takes the root.
    pattern: Option<PathPattern>,
    /// `from` ended in `/` or was left out, and so means what a folder holds.
    pub takes_contents: bool,
}

impl Selector {
    /// `None` for a rule that takes nothing from the source.
    pub fn of(rule: &Located<FileRule>) -> Result<Option<Self>> {
        let FileOrigin::Source { from, .. } = &rule.what else {
            return Ok(None);
        };
        let from = from.as_deref();
        Ok(Some(Self {
            pattern: from.map(str::parse).transpose().at(&rule.at)?,
            takes_contents: from.is_none_or(|from| from.ends_with('/')),
        }))
    }

    /// The match that takes `path` along, as a part of its text: itself, or the topmost matching folder above it.
    pub fn select<'p>(&self, path: &'p ImagePath) -> Option<&'p str> {
        match &self.pattern {
            Some(pattern) => pattern.topmost_match(path),
            None => Some(""),
        }
    }
}
