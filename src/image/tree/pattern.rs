//! A glob over paths, as recipes write them.

use std::fmt;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};

use super::ImagePath;
use crate::support::error::{Error, Result, error};

/// `*` stays within one name, and `**` crosses directories. The text also matches itself, for
/// names such as `[`.
#[derive(Clone, Debug)]
pub struct PathPattern {
    text: ImagePath,
    /// `None` if the text has no wildcard.
    glob: Option<GlobMatcher>,
    /// For a glob with `**`, this matches all that lies below a match. One look then tells whether
    /// the directories above a path need trying.
    below_glob: Option<GlobMatcher>,
}

impl PathPattern {
    /// The one path that the pattern names, if it has no wildcard.
    pub fn literal(&self) -> Option<&ImagePath> {
        self.glob.is_none().then_some(&self.text)
    }

    pub fn matches(&self, path: &ImagePath) -> bool {
        self.matches_relative(path.relative())
    }

    fn matches_relative(&self, path: &str) -> bool {
        let matches_glob = || self.glob.as_ref().is_some_and(|glob| glob.is_match(path));
        !path.is_empty() && (path == self.text.relative() || matches_glob())
    }

    /// The topmost of `path` and the directories above it that matches, without the leading `/`.
    pub fn topmost_match<'p>(&self, path: &'p ImagePath) -> Option<&'p str> {
        let relative = path.relative();
        let may_lie_below_a_match = match &self.below_glob {
            Some(below) => below.is_match(relative) || path.is_within(&self.text),
            None => true,
        };
        if may_lie_below_a_match {
            let mut directories = relative.match_indices('/').map(|(end, _)| &relative[..end]);
            if let Some(directory) = directories.find(|above| self.matches_relative(above)) {
                return Some(directory);
            }
        }
        self.matches_relative(relative).then_some(relative)
    }

    /// Pieces of text that are all part of every path that the pattern covers.
    pub(super) fn required_texts(&self) -> Vec<&str> {
        let text = self.text.relative();
        // What stands in brackets, in braces or after a backslash is not taken literally.
        let (head, tail) = match text.split_once(['[', '{', '\\']) {
            None => (text, ""),
            Some((head, _)) if text.contains('\\') => (head, ""),
            Some((head, rest)) => (head, rest.rsplit([']', '}']).next().unwrap_or_default()),
        };
        let pieces = head.split(['*', '?']).chain(tail.split(['*', '?']));
        // `**` may match nothing, and then takes a slash with it.
        let trimmed = pieces.map(|piece| piece.trim_matches('/'));
        trimmed.filter(|piece| !piece.is_empty()).collect()
    }

    /// Whether the pattern takes `path` along. `doc` and `doc/**` both cover `doc` and all in it.
    pub fn covers(&self, path: &ImagePath) -> bool {
        let is_its_directory = self.text.as_str().strip_suffix("/**") == Some(path.as_str());
        is_its_directory || self.topmost_match(path).is_some()
    }

    /// The same pattern, with its leading directories replaced by where `resolve` says that they lead.
    /// On most nodes `/sbin/mount.nfs` is `/usr/sbin/mount.nfs`, and a recipe may write either.
    pub fn through_links(&self, resolve: impl FnOnce(&ImagePath) -> Result<ImagePath>) -> Self {
        let moved = || {
            let mut ancestors = self.text.ancestors();
            let directory = ancestors.find(|above| !has_wildcard(above.as_str()))?;
            let rest = self.text.below(&directory)?;
            let real = resolve(&directory).ok()?.join(rest).ok()?;
            // Compiling a glob is slow, so one that has not moved is kept.
            if real == self.text {
                return None;
            }
            real.as_str().parse().ok()
        };
        moved().unwrap_or_else(|| self.clone())
    }
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', '{', '\\'])
}

impl FromStr for PathPattern {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let text: ImagePath = written.parse()?;
        if text.is_root() {
            return Err(error!("`{written}` names no file")
                .hint("give a path or a glob, such as `/usr/share/doc/**`"));
        }
        let compile = |glob: &str| {
            let mut builder = GlobBuilder::new(glob);
            let built = builder
                .literal_separator(true)
                .empty_alternates(true)
                .build();
            built.map(|glob| glob.compile_matcher()).map_err(|cause| {
                error!("`{written}` is not a valid glob: {}", cause.kind())
                    .hint("put a `\\` before a `[` or `{` that is part of a name")
            })
        };
        let relative = text.relative();
        let (mut glob, mut below_glob) = (None, None);
        if has_wildcard(relative) {
            glob = Some(compile(relative)?);
        }
        if relative.contains("**") {
            below_glob = Some(compile(&format!("{relative}/**"))?);
        }
        Ok(Self {
            text,
            glob,
            below_glob,
        })
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
