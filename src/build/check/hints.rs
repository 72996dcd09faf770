//! Next steps that several checks give, each ready to be pasted into a recipe.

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
