//! Which entries of a source a `from` takes.

use globset::{GlobBuilder, GlobMatcher};

use crate::error::{Located, Result, error};
use crate::recipe::{FileOrigin, FileRule};
use crate::tree::ImagePath;

pub struct Selector {
    /// `None` takes the root. The text also matches itself, for names such as `[`.
    glob: Option<(String, GlobMatcher)>,
    /// `from` ended in `/` or was left out, and so means what a folder holds.
    pub takes_contents: bool,
}

impl Selector {
    /// `None` for a rule that takes nothing from the source.
    pub fn of(rule: &Located<FileRule>) -> Result<Option<Self>> {
        let FileOrigin::Source { from, .. } = &rule.what else {
            return Ok(None);
        };
        let from = from.as_deref().unwrap_or_default();
        let pattern = from.trim_end_matches('/');
        if matches!(pattern, "" | ".") {
            return Ok(Some(Self {
                glob: None,
                takes_contents: true,
            }));
        }
        let glob = GlobBuilder::new(pattern)
            .literal_separator(true)
            .build()
            .map_err(|fault| {
                error!("`{from}` is not a valid pattern: {}", fault.kind())
                    .at(&rule.at)
                    .hint("put `\\` before a `[`, `{`, `*` or `?` that is part of a name")
            })?;
        Ok(Some(Self {
            glob: Some((pattern.to_owned(), glob.compile_matcher())),
            takes_contents: from.ends_with('/'),
        }))
    }

    /// The match that takes `path` along, as a part of its text: itself, or the topmost matching folder above it.
    pub fn select<'p>(&self, path: &'p ImagePath) -> Option<&'p str> {
        let Some((text, glob)) = &self.glob else {
            return Some("");
        };
        let path = path.relative();
        let mut candidates = path
            .match_indices('/')
            .map(|(end, _)| &path[..end])
            .chain([path]);
        candidates.find(|candidate| {
            !candidate.is_empty() && (candidate == text || glob.is_match(candidate))
        })
    }
}
