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
    glob: GlobMatcher,
}

impl PathPattern {
    /// The one path that the pattern names, if it has no wildcard.
    pub fn literal(&self) -> Option<&ImagePath> {
        (!has_wildcard(self.text.as_str())).then_some(&self.text)
    }

    pub fn matches(&self, path: &ImagePath) -> bool {
        self.matches_relative(path.relative())
    }

    fn matches_relative(&self, path: &str) -> bool {
        !path.is_empty() && (path == self.text.relative() || self.glob.is_match(path))
    }

    /// The topmost of `path` and the directories above it that matches, without the leading `/`.
    pub fn topmost_match<'p>(&self, path: &'p ImagePath) -> Option<&'p str> {
        let path = path.relative();
        let directories = path.match_indices('/').map(|(end, _)| &path[..end]);
        (directories.chain([path])).find(|candidate| self.matches_relative(candidate))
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
            let directory = (self.text.ancestors()).find(|above| !has_wildcard(above.as_str()))?;
            let rest = self.text.below(&directory)?;
            let real = resolve(&directory).ok()?.join(rest).ok()?;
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
        let glob = GlobBuilder::new(text.relative())
            .literal_separator(true)
            .empty_alternates(true)
            .build()
            .map_err(|cause| {
                error!("`{written}` is not a valid glob: {}", cause.kind())
                    .hint("put a `\\` before a `[` or `{` that is part of a name")
            })?;
        let glob = glob.compile_matcher();
        Ok(Self { text, glob })
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
