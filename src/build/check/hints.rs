//! Next steps that several checks give, each ready to be pasted into a recipe.

use crate::build::apt::dpkg::Installation;
use crate::image::tree::{ImagePath, Mode};
use crate::support::text::yaml_word;

pub fn mode(path: &ImagePath, mode: Mode) -> String {
    let path = yaml_word(path.as_str());
    format!("give the source `modes: {{{path}: \"{mode}\"}}`")
}

pub fn exclude(path: &ImagePath) -> String {
    let path = yaml_word(path.as_str());
    format!("leave it out with the source's `exclude: [{path}]`")
}

/// The package to name in `without`, if `path` is in the image only for the sake of a dependency.
pub fn dependency_at<'a>(debs: &'a Installation, path: &ImagePath) -> Option<&'a str> {
    let only_dependencies = debs.owners(path).all(|deb| deb.is_dependency);
    let first = debs.owners(path).next()?;
    only_dependencies.then(|| first.name())
}
