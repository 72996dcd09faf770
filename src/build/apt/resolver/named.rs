//! Which version of a package that the recipe names is taken.

use std::collections::BTreeSet;

use crate::build::apt::catalog::{Candidate, Catalog};
use crate::build::apt::installed::Installed;
use crate::build::apt::package::Relation;
use crate::support::error::{Error, Result, error};
use crate::support::text;

/// The best of a relation's candidates, or else why there is none. The outer error is a faulty index.
pub fn best(
    relation: &Relation,
    candidates: &[Candidate],
    catalog: &Catalog<'_>,
    installed: &Installed,
) -> Result<Result<Candidate, Error>> {
    let names: BTreeSet<_> = candidates.iter().map(|one| one.package.name()).collect();
    if names.len() > 1 && !names.contains(&*relation.name) {
        let hint = format!("name one that provides it: {}", text::list(names));
        return Ok(Err(
            error!("`{}` is a virtual package", relation.name).hint(hint)
        ));
    }
    let Some(first) = candidates.first() else {
        return Ok(Err(missing(relation, catalog)?));
    };
    let name = first.package.name();
    let is_fit = |candidate: &&Candidate| {
        let identity = &candidate.package.identity;
        identity.name == name && (relation.has_version() || !installed.has_newer_than(identity))
    };
    if let Some(best) = candidates.iter().find(is_fit) {
        return Ok(Ok(best.clone()));
    }
    let version = &first.package.identity.version;
    let own = text::list(installed.get(name));
    let error = error!("the base has {own}, so {version} would be a downgrade");
    Ok(Err(error.hint(format!(
        "take `{name}` out of `apt`, or name the older version: `{name}={version}`"
    ))))
}

fn missing(relation: &Relation, catalog: &Catalog<'_>) -> Result<Error> {
    let offered = offered(&relation.name, catalog)?;
    let hint = if !offered.is_empty() {
        format!("the repositories have {}", text::list(offered))
    } else if let Some(nearest) = catalog.nearest(&relation.name) {
        format!("did you mean `{nearest}`?")
    } else {
        "check the name, and the repository's suite and components".to_owned()
    };
    Ok(error!("there is no package `{relation}`").hint(hint))
}

/// The name and version of each package that has or provides a name.
pub fn offered(name: &str, catalog: &Catalog<'_>) -> Result<BTreeSet<String>> {
    let candidates = catalog.candidates(&Relation::any_version(name))?;
    let identities = candidates.iter().map(|one| &one.package.identity);
    Ok(identities.map(ToString::to_string).collect())
}
