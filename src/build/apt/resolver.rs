//! Chooses the packages that some named ones need, less what is installed.

mod named;
mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::catalog::{Candidate, Catalog};
use super::installed::{Conflict, Installed};
use super::package::Relation;
use super::set::PackageSet;
use crate::support::error::{Error, Located, Result, error};
use search::Search;
pub use search::Unmet;

/// The check whose waiver lets packages conflict.
pub const CONFLICT_CHECK: &str = "package-conflict";

/// How many choices of versions are tried before a conflict is given up on.
const MAX_ATTEMPTS: usize = 200;

/// Packages depend on these for their maintainer scripts, which never run.
const SCRIPT_HELPERS: [&str; 4] = ["adduser", "debconf", "debconf-2.0", "ucf"];

/// What a source asks for.
pub struct Demand {
    pub wanted: Vec<Located<Relation>>,
    /// The packages that count as present wherever another depends on them.
    pub without: BTreeSet<String>,
    /// The recipe waives the conflicts that no choice of versions avoids.
    pub tolerates_conflicts: bool,
}

pub struct Choice {
    /// The named packages in their order, then their dependencies.
    pub packages: PackageSet<Candidate>,
    /// The conflict that ruled out the preferred packages, if one did.
    pub avoided: Option<Conflict>,
}

/// The outer error is a faulty index.
pub fn resolve(
    catalog: &Catalog<'_>,
    installed: &Installed,
    demand: &Demand,
) -> Result<Result<Choice, Unmet>> {
    let mut left_out = PackageSet::default();
    for name in &demand.without {
        let candidates = catalog.candidates(&Relation::any_version(name))?;
        for candidate in candidates {
            if candidate.package.name() == name {
                left_out.push(candidate);
            }
        }
    }
    let is_left_out = |relation: &Relation| {
        SCRIPT_HELPERS.contains(&&*relation.name)
            || demand.without.contains(&relation.name)
            || left_out.satisfies(relation)
    };
    let attempt = |barred: &[String]| {
        Search::new(catalog, installed, &is_left_out, barred).run(&demand.wanted)
    };
    let first_conflict =
        |packages: &PackageSet<Candidate>| installed.conflicts(packages).into_iter().next();

    let preferred = match attempt(&[])? {
        Ok(packages) => Choice {
            packages,
            avoided: None,
        },
        Err(unmet) => return Ok(Err(unmet)),
    };
    let Some(conflict) = first_conflict(&preferred.packages) else {
        return Ok(Ok(preferred));
    };
    let mut pending = ways_out(&conflict, &preferred.packages, &[]);
    for _ in 0..MAX_ATTEMPTS {
        let Some(barred) = pending.pop() else {
            break;
        };
        let Ok(packages) = attempt(&barred)? else {
            continue;
        };
        let Some(next) = first_conflict(&packages) else {
            let avoided = Some(conflict);
            return Ok(Ok(Choice { packages, avoided }));
        };
        pending.extend(ways_out(&next, &packages, &barred));
    }
    if demand.tolerates_conflicts {
        return Ok(Ok(preferred));
    }
    Ok(Err(Unmet {
        error: refusal(&conflict, demand),
        is_dependency: false,
    }))
}

/// Each way bars one more side of the conflict. The last one, which is tried first, bars the side
/// that was chosen later, so a dependency gives way before a named package does.
fn ways_out(
    conflict: &Conflict,
    chosen: &PackageSet<Candidate>,
    barred: &[String],
) -> Vec<Vec<String>> {
    let bar = |&side: &usize| {
        let identity = &chosen.items()[side].package.identity;
        [barred, &[identity.to_string()]].concat()
    };
    conflict.added.iter().map(bar).collect()
}

fn refusal(conflict: &Conflict, demand: &Demand) -> Error {
    let error = error!("{conflict}, and no other version fits").hint(format!(
        "take one of the two out of `apt` or of the base, or name a dependency in `without`; \
         if you are sure that the node will work, add `allow: [{CONFLICT_CHECK}]`"
    ));
    let mut sides = conflict.added.iter();
    match sides.find_map(|&side| demand.wanted.get(side)) {
        Some(named) => error.at(&named.at),
        None => error,
    }
}
