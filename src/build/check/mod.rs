//! Named checks for what would make a node ignore an image, or break.

mod containerd;
pub mod elf;
mod files;
mod gvisor;
mod handlers;
mod hints;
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
mod runsc_program;
mod shadows;
mod shim_file;
mod system_files;
mod table;
mod target;
mod units;
mod versions;

pub use outcome::{Findings, Outcome, Status, merge, verdict, warnings};

use merged::Merged;
use table::{CHECKS, Run};

use crate::extension::manifest::{self, Manifest};
use crate::image::tree::{Holdings, Stray, Tree, View};
use crate::recipe::{Handler, Recipe, Waiver};
use crate::support::error::{Context, Error, Result, error};
use crate::support::text;
use crate::target::Base;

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
    pub holdings: &'a [Holdings],
    pub manifest: &'a Manifest,
}

impl<'a> Image<'a> {
    /// What the wiring has found for one of the recipe's handlers.
    fn wired(&self, handler: &Handler) -> Option<&'a manifest::Handler> {
        (self.manifest.handlers.iter()).find(|wired| wired.name == handler.name)
    }
}

/// Runs every check, in the table's order. A check that finds a fault is an outcome, not an error.
pub fn run(subject: &Subject<'_>) -> Result<Vec<Outcome>> {
    refuse_unknown_waivers(subject.recipe)?;
    let merged = subject.image.map(|image| Merged::new(subject, image));
    let outcomes = CHECKS.iter().map(|check| {
        let waivers = waivers_of(check.name, subject.recipe, merged.as_ref());
        let mut findings = Findings::new(check.name, check.severity, waivers);
        match (check.run, &merged) {
            (Run::Recipe(run), _) => run(subject, &mut findings),
            (Run::Image(run) | Run::Preview(_, run), Some(merged)) => run(merged, &mut findings),
            (Run::Preview(run, _), None) => run(subject, &mut findings),
            (Run::Image(_), None) => {
                findings.skip("it needs the image, which `build` makes");
                Ok(())
            }
        }
        .context(|| format!("the check `{}` could not run", check.name))?;
        Ok(findings.conclude())
    });
    outcomes.collect()
}

/// The recipe's waivers of one check, with their paths as the image has them.
fn waivers_of(check: &str, recipe: &Recipe, merged: Option<&Merged<'_>>) -> Vec<Waiver> {
    let own = recipe.allow.iter().filter(|waiver| waiver.check == check);
    let mut waivers: Vec<_> = own.map(|waiver| waiver.value.clone()).collect();
    if let Some(merged) = merged {
        for paths in waivers
            .iter_mut()
            .filter_map(|waiver| waiver.paths.as_mut())
        {
            *paths = paths.through_links(|directory| Ok(merged.locate(directory)?.0));
        }
    }
    waivers
}

fn refuse_unknown_waivers(recipe: &Recipe) -> Result<()> {
    let names = || CHECKS.iter().map(|check| check.name);
    let unknown = (recipe.allow.iter()).filter(|waiver| !names().any(|name| name == waiver.check));
    let mut faults: Vec<Error> = unknown
        .map(|waiver| {
            let hint = match text::nearest(&waiver.check, names()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("the checks are {}", text::list(names())),
            };
            error!("there is no check `{}` to allow", waiver.check)
                .at(&waiver.at)
                .hint(hint)
        })
        .collect();
    match faults.pop() {
        Some(last) => Err(last.with_findings(faults)),
        None => Ok(()),
    }
}
