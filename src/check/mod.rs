//! Named checks for what would make a node ignore an image, or break.

mod containerd;
pub mod elf;
mod files;
mod gvisor;
mod handlers;
mod inputs;
mod kernel;
mod library_path;
mod links;
mod loader;
mod merged;
mod outcome;
mod programs;
mod release;
mod runsc_flags;
mod shadows;
mod table;
mod target;

pub use outcome::{Findings, Outcome, Status, merge, verdict, warnings};

use merged::Merged;
use table::{CHECKS, Run};

use crate::base::Base;
use crate::error::{Context, Error, Result, error};
use crate::manifest::Manifest;
use crate::recipe::Recipe;
use crate::text;
use crate::tree::{Stray, Tree};

/// One recipe on one architecture.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub recipe: &'a Recipe,
    pub base: &'a Base,
    /// `None` before anything is downloaded.
    pub image: Option<Image<'a>>,
}

#[derive(Clone, Copy)]
pub struct Image<'a> {
    /// With the wiring in it.
    pub tree: &'a Tree,
    pub strays: &'a [Stray],
    pub manifest: &'a Manifest,
}

/// Runs every check, in the table's order. A check that finds a fault is an outcome, not an error.
pub fn run(subject: &Subject<'_>) -> Result<Vec<Outcome>> {
    refuse_unknown_waivers(subject.recipe)?;
    let merged = subject.image.map(|image| Merged::new(subject, image));
    let outcomes = CHECKS.iter().map(|check| {
        let mut findings = Findings::new(check.name, check.severity);
        match (check.run, &merged) {
            (Run::Recipe(run), _) => run(subject, &mut findings),
            (Run::Image(run), Some(merged)) => run(merged, &mut findings),
            (Run::Image(_), None) => {
                findings.skip("it needs the image, which `build` makes");
                Ok(())
            }
        }
        .context(|| format!("the check `{}` could not run", check.name))?;
        Ok(findings.conclude(subject.recipe.allows(check.name)))
    });
    outcomes.collect()
}

fn refuse_unknown_waivers(recipe: &Recipe) -> Result<()> {
    let names = || CHECKS.iter().map(|check| check.name);
    let unknown = (recipe.allow.iter()).filter(|name| !names().any(|known| known == name.value));
    let mut faults: Vec<Error> = unknown
        .map(|name| {
            let hint = match text::nearest(name, names()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("the checks are {}", text::list(names())),
            };
            error!("there is no check `{}` to allow", name.value)
                .at(&name.at)
                .hint(hint)
        })
        .collect();
    match faults.pop() {
        Some(last) => Err(last.with_findings(faults)),
        None => Ok(()),
    }
}
