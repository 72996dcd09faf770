//! One depth-first search for packages that satisfy every dependency. It does not look at conflicts.

use std::collections::{BTreeSet, HashMap};

use super::named;
use crate::build::apt::catalog::{Candidate, Catalog};
use crate::build::apt::installed::Installed;
use crate::build::apt::package::Relation;
use crate::build::apt::set::PackageSet;
use crate::support::error::{Error, Located, Result, error};
use crate::support::text;

/// This is far beyond any real chain of dependencies, and well within a thread's stack.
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

pub struct Search<'a> {
    catalog: &'a Catalog<'a>,
    installed: &'a Installed,
    is_left_out: &'a dyn Fn(&Relation) -> bool,
    /// The name and version of each package that may not be chosen.
    barred: &'a [String],
    /// This holds at most one version of each package.
    chosen: PackageSet<Candidate>,
    /// The names that are needed whatever is chosen. They settle a choice that comes before them.
    inevitable: BTreeSet<String>,
    /// Dead ends are kept by name and version, so that no package is explored in vain twice.
    dead_ends: HashMap<String, DeadEnd>,
    /// The relations that an earlier round met too late, when it had chosen another version.
    bounds: Vec<Relation>,
    /// The relations that this round has met too late.
    clashes: Vec<Relation>,
}

impl<'a> Search<'a> {
    pub fn new(
        catalog: &'a Catalog<'a>,
        installed: &'a Installed,
        is_left_out: &'a dyn Fn(&Relation) -> bool,
        barred: &'a [String],
    ) -> Self {
        Self {
            catalog,
            installed,
            is_left_out,
            barred,
            chosen: PackageSet::default(),
            inevitable: BTreeSet::new(),
            dead_ends: HashMap::new(),
            bounds: Vec::new(),
            clashes: Vec::new(),
        }
    }

    /// The wanted packages in their order, then their dependencies. The outer error is a faulty index.
    pub fn run(
        mut self,
        wanted: &[Located<Relation>],
    ) -> Result<Result<PackageSet<Candidate>, Unmet>> {
        let mut places = Vec::new();
        for relation in wanted {
            if let Err(error) = self.choose_named(relation)? {
                return Ok(Err(Unmet {
                    error: error.at(&relation.at),
                    is_dependency: false,
                }));
            }
            places.resize(self.count(), &relation.at);
        }
        self.find_inevitable()?;
        let mut first_failure = None;
        while let Some((position, dead_end)) = self.complete()? {
            let mut error = self.explain(&dead_end)?;
            if let Some(place) = places.get(position) {
                error = error.at(place);
            }
            let error = first_failure.get_or_insert(error).clone();
            if !self.start_over(places.len()) {
                return Ok(Err(Unmet {
                    error,
                    is_dependency: true,
                }));
            }
        }
        Ok(Ok(self.chosen))
    }

    fn count(&self) -> usize {
        self.chosen.items().len()
    }

    fn candidates(&self, relation: &Relation) -> Result<Vec<Candidate>> {
        let mut candidates = self.catalog.candidates(relation)?;
        candidates.retain(|one| !self.barred.contains(&one.package.identity.to_string()));
        Ok(candidates)
    }

    fn choose_named(&mut self, relation: &Relation) -> Result<Result<(), Error>> {
        let candidates = self.candidates(relation)?;
        let best = match named::best(relation, &candidates, self.catalog, self.installed)? {
            Ok(best) => best,
            Err(error) => return Ok(Err(error)),
        };
        match self.chosen.get(best.package.name()) {
            None => self.chosen.push(best),
            Some(other) if other.identity.satisfies(relation) => {}
            Some(other) => {
                let error = error!("both `{}` and `{relation}` are asked for", other.identity);
                return Ok(Err(error.hint("name each package once")));
            }
        }
        Ok(Ok(()))
    }

    fn find_inevitable(&mut self) -> Result<()> {
        let mut pending = self.chosen.items().to_vec();
        while let Some(Candidate { package, .. }) = pending.pop() {
            if !self.inevitable.insert(package.identity.name) {
                continue;
            }
            for clause in &package.depends {
                if let [relation] = &clause[..]
                    && !self.inevitable.contains(&relation.name)
                    && !self.is_satisfied(relation)
                {
                    let best = self.candidates(relation)?.into_iter().next();
                    pending.extend(best.filter(|best| best.package.name() == relation.name));
                }
            }
        }
        Ok(())
    }

    /// Satisfies every chosen package, or tells the position of one that cannot be.
    fn complete(&mut self) -> Result<Option<(usize, DeadEnd)>> {
        // A later choice may replace an installed package that an earlier one counted on.
        loop {
            let count = self.count();
            for position in 0..count {
                if let Some(dead_end) = self.satisfy_package(position, 0)? {
                    return Ok(Some((position, dead_end)));
                }
            }
            if self.count() == count {
                return Ok(None);
            }
        }
    }

    fn satisfy_package(&mut self, position: usize, depth: usize) -> Result<Option<DeadEnd>> {
        let package = self.chosen.items()[position].package.clone();
        if depth > MAX_DEPTH {
            let name = package.identity;
            return Err(error!("`{name}` lies over {MAX_DEPTH} dependencies deep"));
        }
        // What is needed in any case goes first, since it may settle a choice.
        let (certain, open): (Vec<_>, Vec<_>) =
            package.depends.iter().partition(|clause| clause.len() == 1);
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
        let mut first_dead_end = None;
        for (relation, candidate) in self.options(clause)? {
            let identity = &candidate.package.identity;
            if self.chosen.get(&identity.name).is_some() {
                self.clashes.push(relation.clone());
                continue;
            }
            let is_ruled_out =
                |bound: &Relation| bound.name == identity.name && !identity.satisfies(bound);
            if self.bounds.iter().any(is_ruled_out) {
                continue;
            }
            let Some(dead_end) = self.try_candidate(candidate, depth)? else {
                return Ok(None);
            };
            first_dead_end.get_or_insert(dead_end);
        }
        Ok(Some(first_dead_end.unwrap_or_else(|| DeadEnd {
            chain: Vec::new(),
            clause: clause.to_vec(),
        })))
    }

    /// The packages that could satisfy a clause, best first. Nobody has asked for a dependency, so
    /// it neither downgrades a package of the base nor replaces one whose files are not known.
    fn options<'c>(&self, clause: &'c [Relation]) -> Result<Vec<(&'c Relation, Candidate)>> {
        let mut options = Vec::new();
        for relation in clause {
            for candidate in self.candidates(relation)? {
                let identity = &candidate.package.identity;
                if !self.installed.is_opaque(&identity.name)
                    && !self.installed.has_newer_than(identity)
                {
                    options.push((relation, candidate));
                }
            }
        }
        options.sort_by_key(|(_, option)| !self.inevitable.contains(option.package.name()));
        Ok(options)
    }

    /// Chooses a package with all that it needs, or nothing.
    fn try_candidate(&mut self, candidate: Candidate, depth: usize) -> Result<Option<DeadEnd>> {
        let key = candidate.package.identity.to_string();
        if let Some(known) = self.dead_ends.get(&key) {
            return Ok(Some(known.clone()));
        }
        let position = self.count();
        self.chosen.push(candidate);
        let dead_end = self.satisfy_package(position, depth + 1)?;
        if let Some(dead_end) = &dead_end {
            self.chosen.truncate(position);
            self.dead_ends.insert(key, dead_end.clone());
        }
        Ok(dead_end)
    }

    fn is_satisfied(&self, relation: &Relation) -> bool {
        (self.is_left_out)(relation)
            || self.chosen.satisfies(relation)
            || self.installed.satisfies(relation, &self.chosen)
    }

    /// Goes back to the named packages, if this round has taught a new bound.
    fn start_over(&mut self, named: usize) -> bool {
        let known: BTreeSet<_> = self.bounds.iter().map(Relation::to_string).collect();
        let mut clashes = std::mem::take(&mut self.clashes).into_iter();
        let Some(new) = clashes.find(|clash| !known.contains(&clash.to_string())) else {
            return false;
        };
        self.bounds.push(new);
        self.chosen.truncate(named);
        self.dead_ends.clear();
        true
    }

    fn explain(&self, dead_end: &DeadEnd) -> Result<Error> {
        let chain: Vec<_> = dead_end.chain.iter().rev().map(String::as_str).collect();
        let clause: Vec<_> = dead_end.clause.iter().map(Relation::to_string).collect();
        let mut facts = Vec::new();
        for Relation { name, .. } in &dead_end.clause {
            if let Some(chosen) = self.chosen.get(name) {
                facts.push(format!("{} is needed too", chosen.identity));
            }
            if let Some(own) = self.installed.get(name) {
                facts.push(format!("the base has {own}"));
            }
            let offered = named::offered(name, self.catalog)?;
            if !offered.is_empty() {
                facts.push(format!("the repositories have {}", text::list(offered)));
            }
        }
        if facts.is_empty() {
            facts.push("neither the base nor a repository is known to have it".to_owned());
        }
        let error = error!(
            "{} needs {}: {}",
            chain.join(" -> "),
            clause.join(" | "),
            facts.join("; ")
        );
        let first = text::list(dead_end.clause.first().map(|relation| &relation.name));
        Ok(error.hint(format!(
            "use a base that has it or whose apt sources do; if the nodes have it or can do \
             without it, give the source `without: [{first}]`"
        )))
    }
}
