//! Runs the table of checks, with the recipe's waivers.

use super::table::{CHECKS, Run};
use super::{Findings, Merged, Outcome, Subject};
use crate::image::tree::View;
use crate::recipe::{Recipe, Waiver};
use crate::support::error::{Context, Error, Result, error};
use crate::support::{parallel, text};

/// The outcome of every check, in the table's order. A check that finds a fault is an outcome, not an error.
pub fn run(subject: &Subject<'_>) -> Result<Vec<Outcome>> {
    refuse_unknown_waivers(subject.recipe)?;
    let merged = subject.image.map(|image| Merged::new(subject, image));
    parallel::map(CHECKS, parallel::jobs(), |check| {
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
    })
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
    let unknown = recipe
        .allow
        .iter()
        .filter(|waiver| !names().any(|name| name == waiver.check));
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
