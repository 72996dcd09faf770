//! Chooses the packages that some named ones need, less what is installed.

use std::collections::{BTreeSet, HashMap};

use super::Installed;
use super::catalog::{Candidate, Catalog};
use super::package::{Identity, Relation};
use crate::support::error::{Error, Located, Result, error};
use crate::support::text;

/// Far beyond any real chain of dependencies, and well within a thread's stack.
const MAX_DEPTH: usize = 200;

/// Why no choice of packages will do.
pub struct Unmet {
    pub error: Error,
    /// The named packages were found, but not all that they need.
    pub is_dependency: bool,
}

/// A clause that cannot be satisfied, and the packages that lead to it, innermost first.
#[derive(Clone)]
struct DeadEnd {
    chain: Vec<String>,
    clause: Vec<Relation>,
}

/// The named packages in their order, then their dependencies. The outer error is a faulty index.
pub fn resolve(
    catalog: &Catalog<'_>,
    installed: &Installed,
    wanted: &[Located<Relation>],
) -> Result<Result<Vec<Candidate>, Unmet>> {
    let mut search = Search {
        catalog,
        installed,
        chosen: Vec::new(),
        inevitable: BTreeSet::new(),
        dead_ends: HashMap::new(),
        bounds: Vec::new(),
        clashes: Vec::new(),
    };
    let mut places = Vec::new();
    for relation in wanted {
        if let Err(error) = search.choose_named(relation)? {
            let error = error.at(&relation.at);
            return Ok(Err(Unmet {
                error,
                is_dependency: false,
            }));
        }
        places.resize(search.chosen.len(), &relation.at);
    }
    search.find_inevitable()?;
    let mut first_failure = None;
    loop {
        let Some((position, dead_end)) = search.complete()? else {
            return Ok(Ok(search.chosen));
        };
        let mut error = search.explain(&dead_end)?;
        if let Some(place) = places.get(position) {
            error = error.at(place);
        }
        let error = first_failure.get_or_insert(error).clone();
        if !search.start_over(places.len()) {
            return Ok(Err(Unmet {
                error,
                is_dependency: true,
            }));
        }
    }
}

struct Search<'a> {
    catalog: &'a Catalog<'a>,
    installed: &'a Installed,
    /// At most one version of each package.
    chosen: Vec<Candidate>,
    /// The names that are needed whatever is chosen. They settle a choice that comes before them.
    inevitable: BTreeSet<String>,
    /// By name and version, so that no package is explored in vain twice.
    dead_ends: HashMap<String, DeadEnd>,
    /// Relations that an earlier attempt met too late, when it had chosen another version.
    bounds: Vec<Relation>,
    /// Those that this attempt has met too late.
    clashes: Vec<Relation>,
}

impl Search<'_> {
    fn chosen(&self, name: &str) -> Option<&Identity> {
        let mut identities = self.chosen.iter().map(|it| &it.package.identity);
        identities.find(|identity| identity.name == name)
    }

    fn choose_named(&mut self, relation: &Relation) -> Result<Result<(), Error>> {
        let name = &relation.name;
        let candidates = self.catalog.candidates(relation)?;
        let names: BTreeSet<_> = candidates
            .iter()
            .map(|it| &it.package.identity.name)
            .collect();
        if names.len() > 1 && !names.contains(name) {
            return Ok(Err(error!("`{name}` is a virtual package").hint(format!(
                "name one that provides it: {}",
                text::list(names)
            ))));
        }
        let Some(best) = candidates.into_iter().next() else {
            let offered = self.offered(name)?;
            let hint = match self.catalog.nearest(name) {
                _ if !offered.is_empty() => {
                    format!("the repositories have {}", text::list(offered))
                }
                Some(near) => format!("did you mean `{near}`?"),
                None => "check the name, and the repository's suite and components".to_owned(),
            };
            return Ok(Err(error!("there is no package `{relation}`").hint(hint)));
        };
        match self.chosen(&best.package.identity.name) {
            None => self.chosen.push(best),
            Some(other) if other.satisfies(relation) => {}
            Some(other) => {
                let error = error!("both `{other}` and `{relation}` are asked for");
                return Ok(Err(error.hint("name each package once")));
            }
        }
        Ok(Ok(()))
    }

    fn find_inevitable(&mut self) -> Result<()> {
        let mut pending = self.chosen.clone();
        while let Some(Candidate { package, .. }) = pending.pop() {
            if !self.inevitable.insert(package.identity.name) {
                continue;
            }
            for clause in &package.depends {
                if let [relation] = &clause[..]
                    && !self.is_satisfied(relation)
                {
                    let best = self.catalog.candidates(relation)?.into_iter().next();
                    pending.extend(best.filter(|it| it.package.identity.name == relation.name));
                }
            }
        }
        Ok(())
    }

    /// Satisfies every chosen package, or tells the position of one that cannot be.
    fn complete(&mut self) -> Result<Option<(usize, DeadEnd)>> {
        // A later choice may replace an installed package that an earlier one counted on.
        loop {
            let count = self.chosen.len();
            for position in 0..count {
                if let Some(dead_end) = self.satisfy_package(position, 0)? {
                    return Ok(Some((position, dead_end)));
                }
            }
            if self.chosen.len() == count {
                return Ok(None);
            }
        }
    }

    fn satisfy_package(&mut self, position: usize, depth: usize) -> Result<Option<DeadEnd>> {
        let package = self.chosen[position].package.clone();
        if depth > MAX_DEPTH {
            let name = package.identity;
            return Err(error!("`{name}` lies over {MAX_DEPTH} dependencies deep"));
        }
        // What is needed in any case may settle a choice.
        let (certain, open): (Vec<_>, Vec<_>) =
            package.depends.iter().partition(|it| it.len() == 1);
        for clause in certain.into_iter().chain(open) {
            if let Some(mut dead_end) = self.satisfy_clause(clause, depth)? {
                dead_end.chain.push(package.identity.to_string());
                return Ok(Some(dead_end));
            }
        }
        Ok(None)
    }

    fn satisfy_clause(&mut self, clause: &[Relation], depth: usize) -> Result<Option<DeadEnd>> {
        if clause.iter().any(|relation| self.is_satisfied(relation)) {
            return Ok(None);
        }
        let mut first = None;
        let mut options = Vec::new();
        for relation in clause {
            let candidates = self.catalog.candidates(relation)?;
            options.extend(candidates.into_iter().map(|it| (relation, it)));
        }
        options.sort_by_key(|(_, it)| !self.inevitable.contains(&it.package.identity.name));
        for (relation, candidate) in options {
            let identity = &candidate.package.identity;
            if self.chosen(&identity.name).is_some() {
                self.clashes.push(relation.clone());
                continue;
            }
            let mut bounds = self.bounds.iter().filter(|it| it.name == identity.name);
            if !bounds.all(|bound| identity.satisfies(bound)) {
                continue;
            }
            match self.try_candidate(candidate, depth)? {
                None => return Ok(None),
                dead_end => first = first.or(dead_end),
            }
        }
        Ok(first.or_else(|| {
            Some(DeadEnd {
                chain: Vec::new(),
                clause: clause.to_vec(),
            })
        }))
    }

    /// Chooses a package with all that it needs, or nothing.
    fn try_candidate(&mut self, candidate: Candidate, depth: usize) -> Result<Option<DeadEnd>> {
        let key = candidate.package.identity.to_string();
        if let Some(known) = self.dead_ends.get(&key) {
            return Ok(Some(known.clone()));
        }
        let position = self.chosen.len();
        self.chosen.push(candidate);
        let dead_end = self.satisfy_package(position, depth + 1)?;
        if let Some(dead_end) = &dead_end {
            self.chosen.truncate(position);
            self.dead_ends.insert(key, dead_end.clone());
        }
        Ok(dead_end)
    }

    fn is_satisfied(&self, relation: &Relation) -> bool {
        let mut installed = self.installed.0.values();
        (self.chosen.iter()).any(|it| it.package.identity.satisfies(relation))
            || installed.any(|it| it.satisfies(relation) && self.chosen(&it.name).is_none())
    }

    /// Goes back to the named packages, if this attempt has taught a new bound.
    fn start_over(&mut self, named: usize) -> bool {
        let known: BTreeSet<_> = self.bounds.iter().map(Relation::to_string).collect();
        let clashes = std::mem::take(&mut self.clashes);
        let Some(new) = clashes
            .into_iter()
            .find(|it| !known.contains(&it.to_string()))
        else {
            return false;
        };
        self.bounds.push(new);
        self.chosen.truncate(named);
        self.dead_ends.clear();
        true
    }

    fn offered(&self, name: &str) -> Result<BTreeSet<String>> {
        let candidates = self.catalog.candidates(&Relation::any_version(name))?;
        Ok(candidates
            .iter()
            .map(|it| it.package.identity.to_string())
            .collect())
    }

    fn explain(&self, dead_end: &DeadEnd) -> Result<Error> {
        let chain: Vec<_> = dead_end.chain.iter().rev().map(String::as_str).collect();
        let clause: Vec<_> = dead_end.clause.iter().map(Relation::to_string).collect();
        let mut facts = Vec::new();
        for Relation { name, .. } in &dead_end.clause {
            facts.extend(self.chosen(name).map(|it| format!("{it} is needed too")));
            facts.extend(
                self.installed
                    .0
                    .get(name)
                    .map(|it| format!("the base has {it}")),
            );
            let offered = self.offered(name)?;
            if !offered.is_empty() {
                facts.push(format!("the repositories have {}", text::list(offered)));
            }
        }
        if facts.is_empty() {
            facts.push("neither the base nor a repository is known to have it".to_owned());
        }
        Ok(error!(
            "{} needs {}: {}",
            chain.join(" -> "),
            clause.join(" | "),
            facts.join("; ")
        )
        .hint("use a base that has it or whose apt sources do, or take the package's file alone as a `url` source"))
    }
}

#[cfg(test)]
mod tests;
