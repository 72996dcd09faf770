//! What a check collects, and what becomes of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::image::tree::ImagePath;
use crate::recipe::Waiver;
use crate::support::error::{Error, Result, error};
use crate::support::text;

/// One check shows at most this many faults, and as many warnings.
const SHOWN: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// The statuses are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    /// The check found nothing, but could not look at everything.
    NotChecked,
    /// The recipe's `allow` covers everything that the check found.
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
    /// The faults, then the warnings, then what is waived.
    findings: Vec<Finding>,
    /// Why some or all of the check could not be made.
    pub not_checked: Option<String>,
    /// Whether `not_checked` tells the user how to have the check made.
    #[serde(skip)]
    pub has_remedy: bool,
}

/// Why a check could not look at something, and what the user can do about that.
#[derive(Clone, Debug)]
pub struct Unchecked {
    reason: String,
    remedy: Option<String>,
}

impl Unchecked {
    pub fn with_remedy(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            remedy: Some(remedy.into()),
        }
    }

    pub fn has_remedy(&self) -> bool {
        self.remedy.is_some()
    }
}

impl From<String> for Unchecked {
    fn from(reason: String) -> Self {
        Self {
            reason,
            remedy: None,
        }
    }
}

impl From<&str> for Unchecked {
    fn from(reason: &str) -> Self {
        reason.to_owned().into()
    }
}

impl From<&Error> for Unchecked {
    fn from(error: &Error) -> Self {
        Self {
            reason: error.to_string(),
            remedy: error.report().hint.clone(),
        }
    }
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.remedy {
            Some(remedy) => write!(f, "{}; {remedy}", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
struct Finding {
    error: Error,
    /// The status that this finding alone would give its check.
    #[serde(skip)]
    status: Status,
    /// The path that a waiver can name.
    #[serde(skip)]
    path: Option<ImagePath>,
}

impl Outcome {
    fn absorb(&mut self, other: Self) {
        self.status = self.status.max(other.status);
        if !self.has_remedy && other.not_checked.is_some() {
            self.not_checked = other.not_checked;
            self.has_remedy = other.has_remedy;
        }
        let shown = |finding: &Finding| {
            let at = finding.error.report().location.as_ref();
            (finding.error.to_string(), at.map(ToString::to_string))
        };
        for finding in other.findings {
            if !self
                .findings
                .iter()
                .any(|own| shown(own) == shown(&finding))
            {
                self.findings.push(finding);
            }
        }
        self.findings.sort_by_key(|finding| Reverse(finding.status));
    }
}

fn findings_with(outcomes: &[Outcome], status: Status) -> impl Iterator<Item = &Finding> {
    let all = outcomes.iter().flat_map(|outcome| &outcome.findings);
    all.filter(move |finding| finding.status == status)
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
    let failed = || {
        outcomes
            .iter()
            .filter(|outcome| outcome.status == Status::Failed)
    };
    let names: Vec<_> = failed().map(|outcome| outcome.check).collect();
    let error = match names.len() {
        0 => return Ok(()),
        1 => error!("1 check failed"),
        count => error!("{count} checks failed"),
    };
    let faults = || findings_with(outcomes, Status::Failed);
    let mut hint = format!(
        "if you are sure that the node will work, waive a check in the recipe: `allow: [{}]`",
        text::list(names)
    );
    let with_path = faults().find_map(|fault| fault.error.report().check.zip(fault.path.as_ref()));
    if let Some((check, path)) = with_path {
        hint += &format!(
            ", or for one path: `allow: [{}]`",
            text::yaml_word(&format!("{check}={path}"))
        );
    }
    let faults = faults().map(|fault| fault.error.clone());
    Err(error.with_findings(faults.collect()).hint(hint))
}

/// Every warning that is not waived.
pub fn warnings(outcomes: &[Outcome]) -> impl Iterator<Item = &Error> {
    findings_with(outcomes, Status::Warned).map(|finding| &finding.error)
}

/// What one check has found so far.
pub struct Findings {
    check: &'static str,
    severity: Severity,
    waivers: Vec<Waiver>,
    shown: Vec<Finding>,
    /// How many findings have each status, shown or not.
    counts: BTreeMap<Status, usize>,
    skipped: Option<Unchecked>,
}

impl Findings {
    pub(super) fn new(check: &'static str, severity: Severity, waivers: Vec<Waiver>) -> Self {
        Self {
            check,
            severity,
            waivers,
            shown: Vec::new(),
            counts: BTreeMap::new(),
            skipped: None,
        }
    }

    /// Records a finding of the check's own severity.
    pub fn add(&mut self, finding: Error) {
        self.add_as(self.severity, None, finding);
    }

    /// Like [`Self::add`], for a finding about one path in the image, which a waiver may name.
    pub fn add_for(&mut self, path: &ImagePath, finding: Error) {
        self.add_as(self.severity, Some(path), finding);
    }

    /// Records a finding that may well be harmless, whatever the check's severity.
    pub fn warn(&mut self, finding: Error) {
        self.add_as(Severity::Warning, None, finding);
    }

    pub fn warn_for(&mut self, path: &ImagePath, finding: Error) {
        self.add_as(Severity::Warning, Some(path), finding);
    }

    /// Records a fault that the recipe cannot waive.
    pub fn add_despite_waivers(&mut self, finding: Error) {
        self.record(Status::Failed, None, finding);
    }

    pub(super) fn add_as(&mut self, severity: Severity, path: Option<&ImagePath>, error: Error) {
        let covers = |waiver: &Waiver| match &waiver.paths {
            Some(paths) => path.is_some_and(|path| paths.covers(path)),
            None => true,
        };
        let status = match severity {
            _ if self.waivers.iter().any(covers) => Status::Waived,
            Severity::Error => Status::Failed,
            Severity::Warning => Status::Warned,
        };
        self.record(status, path, error);
    }

    fn record(&mut self, status: Status, path: Option<&ImagePath>, error: Error) {
        let count = self.counts.entry(status).or_default();
        *count += 1;
        if *count <= SHOWN {
            self.show(status, path, error);
        }
    }

    fn show(&mut self, status: Status, path: Option<&ImagePath>, error: Error) {
        self.shown.push(Finding {
            error: error.found_by(self.check),
            status,
            path: path.cloned(),
        });
    }

    /// Records that something could not be checked. The first reason that has a remedy is kept.
    pub fn skip(&mut self, why: impl Into<Unchecked>) {
        if !self.skipped.as_ref().is_some_and(Unchecked::has_remedy) {
            self.skipped = Some(why.into());
        }
    }

    /// Reading the base can fail, for example without root. The check then goes on, and is marked as not made.
    pub(super) fn attempt<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.skip(&error)).ok()
    }

    pub(super) fn conclude(mut self) -> Outcome {
        for (status, count) in std::mem::take(&mut self.counts) {
            if count > SHOWN {
                self.show(
                    status,
                    None,
                    error!("and {} more of this kind", count - SHOWN),
                );
            }
        }
        self.shown.sort_by_key(|finding| Reverse(finding.status));
        let status = match (self.shown.first(), &self.skipped) {
            (Some(worst), _) => worst.status,
            (None, Some(_)) => Status::NotChecked,
            (None, None) => Status::Passed,
        };
        Outcome {
            check: self.check,
            status,
            findings: self.shown,
            not_checked: self.skipped.as_ref().map(Unchecked::to_string),
            has_remedy: self.skipped.as_ref().is_some_and(Unchecked::has_remedy),
        }
    }
}
