//! What a check collects, and what becomes of it.

use std::fmt;

use serde::Serialize;

use crate::error::{Error, Result, error};
use crate::text;

/// One check shows at most this many faults, and as many warnings.
const SHOWN: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    /// It found nothing, but could not look at everything.
    NotChecked,
    /// It found something, and the recipe's `allow` names it.
    Waived,
    Warned,
    Failed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Warned => "warned",
            Self::Waived => "waived",
            Self::NotChecked => "not checked",
        })
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub check: &'static str,
    pub status: Status,
    /// The faults, then the warnings.
    pub findings: Vec<Error>,
    /// Why some or all of it could not be checked.
    pub not_checked: Option<String>,
    /// How many of the findings are faults.
    #[serde(skip)]
    faults: usize,
}

impl Outcome {
    fn absorb(&mut self, other: Self) {
        self.status = self.status.max(other.status);
        self.not_checked = self.not_checked.take().or(other.not_checked);
        let shown = |finding: &Error| {
            let at = finding.report().location.as_ref();
            (finding.to_string(), at.map(ToString::to_string))
        };
        for (index, finding) in other.findings.into_iter().enumerate() {
            if self
                .findings
                .iter()
                .any(|own| shown(own) == shown(&finding))
            {
                continue;
            }
            if index < other.faults {
                self.findings.insert(self.faults, finding);
                self.faults += 1;
            } else {
                self.findings.push(finding);
            }
        }
    }
}

/// One outcome for each check from the runs for several architectures: the worst, with each finding once.
pub fn merge(runs: Vec<Vec<Outcome>>) -> Vec<Outcome> {
    let mut merged: Vec<Outcome> = Vec::new();
    for outcome in runs.into_iter().flatten() {
        match merged.iter_mut().find(|own| own.check == outcome.check) {
            Some(own) => own.absorb(outcome),
            None => merged.push(outcome),
        }
    }
    merged
}

/// One error that carries every fault that is not waived.
pub fn verdict(outcomes: &[Outcome]) -> Result<()> {
    let failed = || (outcomes.iter()).filter(|outcome| outcome.status == Status::Failed);
    let names: Vec<_> = failed().map(|outcome| outcome.check).collect();
    let error = match names.len() {
        0 => return Ok(()),
        1 => error!("1 check failed"),
        count => error!("{count} checks failed"),
    };
    let faults = failed().flat_map(|outcome| outcome.findings.iter().take(outcome.faults));
    Err(error.with_findings(faults.cloned().collect()).hint(format!(
        "if you are sure that the node will work, waive a check in the recipe: `allow: [{}]`",
        text::list(names)
    )))
}

/// Every warning that is not waived.
pub fn warnings(outcomes: &[Outcome]) -> impl Iterator<Item = &Error> {
    (outcomes.iter())
        .filter(|outcome| outcome.status != Status::Waived)
        .flat_map(|outcome| outcome.findings.iter().skip(outcome.faults))
}

/// What one check has found so far.
pub struct Findings {
    check: &'static str,
    severity: Severity,
    faults: ShortList,
    warnings: ShortList,
    skipped: Option<String>,
}

#[derive(Default)]
struct ShortList {
    shown: Vec<Error>,
    more: usize,
}

impl ShortList {
    fn push(&mut self, finding: Error) {
        match self.shown.len() < SHOWN {
            true => self.shown.push(finding),
            false => self.more += 1,
        }
    }

    fn finish(self, check: &'static str) -> Vec<Error> {
        let rest = (self.more > 0).then(|| error!("and {} more of this kind", self.more));
        let all = self.shown.into_iter().chain(rest);
        all.map(|finding| finding.found_by(check)).collect()
    }
}

impl Findings {
    pub(super) fn new(check: &'static str, severity: Severity) -> Self {
        Self {
            check,
            severity,
            faults: ShortList::default(),
            warnings: ShortList::default(),
            skipped: None,
        }
    }

    /// Records a finding of the check's own severity.
    pub fn add(&mut self, finding: Error) {
        self.add_as(self.severity, finding);
    }

    /// Records a finding that may well be harmless, whatever the check's severity.
    pub fn warn(&mut self, finding: Error) {
        self.add_as(Severity::Warning, finding);
    }

    pub(super) fn add_as(&mut self, severity: Severity, finding: Error) {
        match severity {
            Severity::Error => self.faults.push(finding),
            Severity::Warning => self.warnings.push(finding),
        }
    }

    /// Records that something could not be checked. The first reason is kept.
    pub fn skip(&mut self, why: impl Into<String>) {
        self.skipped.get_or_insert_with(|| why.into());
    }

    /// A look into the base may be refused, as for a user who is not root. The check goes on without it.
    pub(super) fn attempt<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.skip(error.to_string())).ok()
    }

    pub(super) fn conclude(self, is_waived: bool) -> Outcome {
        let mut findings = self.faults.finish(self.check);
        let faults = findings.len();
        findings.extend(self.warnings.finish(self.check));
        let status = match (findings.is_empty(), &self.skipped) {
            (true, None) => Status::Passed,
            (true, Some(_)) => Status::NotChecked,
            (false, _) if is_waived => Status::Waived,
            (false, _) if faults > 0 => Status::Failed,
            (false, _) => Status::Warned,
        };
        Outcome {
            check: self.check,
            status,
            findings,
            not_checked: self.skipped,
            faults,
        }
    }
}
