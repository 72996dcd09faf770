//! A source's `exclude` and `modes`: what they say of one path in the image.

use crate::image::tree::{ImagePath, Mode, PathPattern, PatternSet};
use crate::recipe::SourceDefinition;
use crate::support::error::{Located, Result, error};

/// The patterns of a source that name paths in the image.
pub struct PlacementFilter<'a> {
    exclude: PatternSet,
    /// The rules are ordered from the least to the most specific.
    modes: Vec<ModeRule<'a>>,
    /// The real pattern of each rule in `modes`, at the same index.
    mode_patterns: PatternSet,
}

struct ModeRule<'a> {
    written: &'a Located<PathPattern>,
    real: PathPattern,
    mode: Mode,
    is_used: bool,
}

impl<'a> PlacementFilter<'a> {
    /// `resolve` says where a directory leads on the node.
    pub fn new(
        definition: &'a SourceDefinition,
        resolve: impl Fn(&ImagePath) -> Result<ImagePath>,
    ) -> Result<Self> {
        let lands_whole = definition.lands_whole();
        let exclude = definition
            .exclude
            .iter()
            .filter(|exclusion| exclusion.names_image_path || lands_whole)
            .map(|exclusion| exclusion.pattern.through_links(&resolve));
        let mut modes: Vec<_> = definition
            .modes
            .iter()
            .map(|(written, mode)| ModeRule {
                written,
                real: written.through_links(&resolve),
                mode: *mode,
                is_used: false,
            })
            .collect();
        modes.sort_by_cached_key(|rule| {
            (rule.real.literal().is_some(), rule.real.to_string().len())
        });
        Ok(Self {
            exclude: PatternSet::new(exclude)?,
            mode_patterns: PatternSet::new(modes.iter().map(|rule| rule.real.clone()))?,
            modes,
        })
    }

    pub fn excludes(&self, path: &ImagePath) -> bool {
        self.exclude.covers(path)
    }

    /// The mode that the recipe gives a regular file.
    pub fn file_mode(&mut self, path: &ImagePath) -> Option<Mode> {
        let mut mode = None;
        for index in self.mode_patterns.matching(path) {
            self.modes[index].is_used = true;
            mode = Some(self.modes[index].mode);
        }
        mode
    }

    /// Whether `modes` names the path or, for a directory, all that is in it.
    pub fn gives_mode(&self, path: &ImagePath, is_directory: bool) -> bool {
        let any_child = path.join("*").ok().filter(|_| is_directory);
        let mut paths = any_child.iter().chain([path]);
        paths.any(|path| !self.mode_patterns.matching(path).is_empty())
    }

    /// The directories that `modes` names, once every file is placed. A glob never matches a
    /// directory, since a file's mode would lock everyone out of it.
    pub fn directory_modes(
        &self,
        is_directory: impl Fn(&ImagePath) -> bool,
    ) -> Result<Vec<Located<(ImagePath, Mode)>>> {
        let unused = self.modes.iter().filter(|rule| !rule.is_used);
        let directory = |rule: &ModeRule<'_>| match rule.real.literal() {
            Some(path) if is_directory(path) => Ok(Located {
                value: (path.clone(), rule.mode),
                at: rule.written.at.clone(),
            }),
            _ => Err(
                error!("`{}` matches no file of this source", rule.written.value)
                    .at(&rule.written.at)
                    .hint("give the file's path in the image; a link has no mode of its own"),
            ),
        };
        unused.map(directory).collect()
    }
}
