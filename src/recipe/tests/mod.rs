//! Tests what valid recipes mean. `tests/integration/recipe.rs` has the recipes that are refused.

mod extends;
mod values;

use std::fs;

use super::{Recipe, SourceDefinition, load};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::Result;

const HEAD: &str = "schema: 1\nname: demo\nbase: {distro: any}\n";
const HANDLER: &str = "handlers: {crun: {type: runc}}\n";

/// Loads the first of `files` for amd64, unless it names its own architectures.
fn load_files(files: &[(&str, &str)]) -> Result<Recipe> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    load(&directory.path().join(files[0].0), &[Arch::Amd64])
}

#[track_caller]
fn recipe(text: &str) -> Recipe {
    load_files(&[("demo.yaml", text)]).unwrap()
}

fn definition<'a>(recipe: &'a Recipe, name: &str, arch: Arch) -> &'a SourceDefinition {
    &recipe.source(&name.parse().unwrap()).unwrap().definitions[&arch]
}

/// All that a recipe says, without where it says it.
fn meaning(recipe: &Recipe) -> String {
    let directory = recipe.files[0].parent().unwrap().to_str().unwrap();
    // The digest tells apart spellings that the model does not.
    let recipe = Recipe {
        digest: Sha256([0; 32]),
        ..recipe.clone()
    };
    let dump = format!("{recipe:#?}").replace(directory, "");
    let is_position = |line: &&str| {
        let line = line.trim_start();
        line.starts_with("text: ") || line.starts_with("span: ")
    };
    let lines: Vec<_> = dump.lines().filter(|line| !is_position(line)).collect();
    lines.join("\n")
}
