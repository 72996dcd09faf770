//! `nodegraft.toml`: the pools of a repository, with their lock, their outputs' place and their mirrors.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use globset::GlobBuilder;
use serde::Deserialize;
use toml::Spanned;

use crate::remote::net::Mirror;
use crate::support::error::{Context, Error, Located, Location, Result, SourceText, error};
use crate::support::{disk, text};

pub const FILE_NAME: &str = "nodegraft.toml";
const SIZE_LIMIT: u64 = 1 << 20;
const WRITABLE_BY_ANYONE: u32 = 0o002;
const STICKY: u32 = 0o1000;

/// Every path in a project starts at the working directory, so that messages can show it as it is.
pub struct Project {
    pub file: PathBuf,
    pub lock: PathBuf,
    pub output: PathBuf,
    pub mirrors: Vec<Mirror>,
    root: PathBuf,
    patterns: Vec<Located<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default)]
    recipes: Vec<Spanned<String>>,
    lock: Option<Spanned<String>>,
    output: Option<Spanned<String>>,
    #[serde(default)]
    mirrors: BTreeMap<String, Spanned<String>>,
}

impl Project {
    /// Reads the project file in `directory`, or else the nearest one above it.
    pub fn find(directory: &Path) -> Result<Option<Self>> {
        let Ok(start) = directory.canonicalize() else {
            return Ok(None);
        };
        let has_file = |root: &&Path| root.join(FILE_NAME).symlink_metadata().is_ok();
        let Some(root) = start.ancestors().find(has_file) else {
            return Ok(None);
        };
        refuse_planted(root)?;
        let root = from_working_directory(root);
        let file = text::read_file(&root.join(FILE_NAME), SIZE_LIMIT)?;
        Self::parse(&file, root).map(Some)
    }

    fn parse(file: &Arc<SourceText>, root: PathBuf) -> Result<Self> {
        let at = |span| Location {
            file: file.clone(),
            span,
        };
        let written: Written = toml::from_str(&file.text).map_err(|cause| {
            error!("cannot read {}: {}", file.path.display(), cause.message())
                .at(&at(cause.span().unwrap_or_default()))
                .hint("write `recipes = [\"pools/*.yaml\"]` first, and `\"FROM\" = \"TO\"` lines under `[mirrors]`")
        })?;
        let path = |value: Option<Spanned<String>>, default| match value {
            None => Ok(root.join(default)),
            Some(value) if value.get_ref().is_empty() => Err(error!("this path is empty")
                .at(&at(value.span()))
                .hint(format!("remove the key, for `{default}`"))),
            Some(value) => Ok(root.join(value.get_ref())),
        };
        let mirror = |(from, to): (&String, &Spanned<String>)| {
            Mirror::new(from, to.get_ref(), &root).at(&at(to.span()))
        };
        let pattern = |pattern: Spanned<String>| Located {
            at: at(pattern.span()),
            value: pattern.into_inner(),
        };
        Ok(Self {
            file: file.path.clone(),
            lock: path(written.lock, "nodegraft.lock")?,
            output: path(written.output, "output")?,
            mirrors: written.mirrors.iter().map(mirror).collect::<Result<_>>()?,
            patterns: written.recipes.into_iter().map(pattern).collect(),
            root,
        })
    }

    /// Each recipe once, in order of path. A pattern that matches nothing is an error, since a
    /// mistyped one would otherwise leave its pools out without a word.
    pub fn recipes(&self) -> Result<Vec<PathBuf>> {
        if self.patterns.is_empty() {
            return Err(error!("{} lists no recipe", self.file.display())
                .hint("add `recipes = [\"pools/*.yaml\"]` to it, or name a recipe"));
        }
        for pattern in &self.patterns {
            if self.matches(pattern)?.is_empty() {
                return Err(self.unmatched(pattern));
            }
        }
        self.listed()
    }

    /// Like [`Self::recipes`], for a command that was given its recipes and can do without any of these.
    pub fn listed(&self) -> Result<Vec<PathBuf>> {
        let mut recipes = Vec::new();
        for pattern in &self.patterns {
            recipes.extend(self.matches(pattern)?);
        }
        recipes.sort();
        let mut seen = BTreeSet::new();
        recipes.retain(|recipe| seen.insert(disk::through_links(recipe)));
        Ok(recipes)
    }

    /// Whether `recipe` is one of the project's, however its path is spelled.
    pub fn lists(&self, recipe: &Path) -> Result<bool> {
        let recipe = disk::through_links(recipe);
        let mut listed = self.listed()?.into_iter();
        Ok(listed.any(|path| disk::through_links(&path) == recipe))
    }

    fn matches(&self, pattern: &Located<String>) -> Result<Vec<PathBuf>> {
        let mut paths = vec![self.root.clone()];
        for part in Path::new(&pattern.value).components() {
            if part != Component::CurDir {
                let part = part.as_os_str().to_string_lossy();
                paths = descend(paths, &part).at(&pattern.at)?;
            }
        }
        // A broken link stays, so that reading it says what is wrong.
        paths.retain(|path| path.symlink_metadata().is_ok() && !path.is_dir());
        Ok(paths)
    }

    fn unmatched(&self, pattern: &Located<String>) -> Error {
        let written = &pattern.value;
        let hint = if self.root.join(written).is_dir() {
            let directory = written.trim_end_matches('/');
            format!("that is a directory: write `{directory}/*.yaml`")
        } else {
            format!("a path starts at the directory of {FILE_NAME}, and has `/` between its parts")
        };
        error!("`{written}` matches no file")
            .at(&pattern.at)
            .hint(hint)
    }
}

/// What one part of a pattern names in each of `directories`. As in a shell, a wildcard skips hidden names.
fn descend(mut directories: Vec<PathBuf>, part: &str) -> Result<Vec<PathBuf>> {
    if !part.contains(['*', '?', '[', '{']) {
        return Ok(directories.iter().map(|path| path.join(part)).collect());
    }
    let glob = GlobBuilder::new(part).build();
    let glob = glob.map_err(|cause| error!("`{part}` is not a valid glob: {}", cause.kind()))?;
    let glob = glob.compile_matcher();
    let mut found = Vec::new();
    while let Some(directory) = directories.pop() {
        let listable = Path::new(".").join(&directory);
        if !listable.is_dir() {
            continue;
        }
        for entry in disk::list(&listable)? {
            let name = entry.file_name().unwrap_or_default();
            if name.as_encoded_bytes().starts_with(b".") && !part.starts_with('.') {
                continue;
            }
            if part != "**" && glob.is_match(name) {
                found.push(directory.join(name));
            } else if part == "**" && entry.is_dir() && !entry.is_symlink() {
                directories.push(directory.join(name));
            }
        }
        if part == "**" {
            found.push(directory);
        }
    }
    Ok(found)
}

/// Anyone can leave a file in a directory such as /tmp, and its mirrors would decide what is built.
fn refuse_planted(root: &Path) -> Result<()> {
    let file = root.join(FILE_NAME);
    let is_shared = |mode| mode & WRITABLE_BY_ANYONE != 0 && mode & STICKY != 0;
    let (directory, owner) = (root.metadata()?, file.symlink_metadata()?.uid());
    let trusted_owners = [rustix::process::geteuid().as_raw(), directory.uid()];
    if is_shared(directory.mode()) && !trusted_owners.contains(&owner) {
        return Err(error!(
            "{} belongs to another user, in a directory that anyone can write to",
            file.display()
        )
        .hint(format!(
            "work somewhere else, or put a {FILE_NAME} of your own in the working directory"
        )));
    }
    Ok(())
}

/// A real path as it is reached from the working directory.
fn from_working_directory(path: &Path) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    if let Ok(below) = path.strip_prefix(&here) {
        below.to_owned()
    } else if let Ok(way_down) = here.strip_prefix(path) {
        way_down.iter().map(|_| Component::ParentDir).collect()
    } else {
        path.to_owned()
    }
}
