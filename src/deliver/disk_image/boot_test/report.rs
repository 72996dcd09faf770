//! What a boot has proven. `test --json` prints these types.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::node::{ExtensionStatus, Proof};
use crate::support::arch::Arch;
use crate::support::error::{Error, Result, error};
use crate::support::secrets::redact;

const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    schema: u32,
    /// Every case is proven.
    pub ok: bool,
    architecture: Arch,
    kvm: bool,
    pub(super) cases: Vec<Case>,
    /// What the copy was given because the disk lacks it.
    stand_ins: Vec<String>,
    /// The directory that has the console and the journal, if they were kept.
    pub logs: Option<PathBuf>,
}

/// What the guest has reported.
#[derive(Default)]
pub(super) struct Findings {
    pub cases: Vec<Case>,
    pub stand_ins: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Case {
    kind: Kind,
    pub extension: Option<String>,
    name: String,
    pub result: Proof,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Boot,
    Extension,
    Unit,
    Handler,
}

impl Case {
    /// Reads the guest's `KIND EXTENSION NAME RESULT REASON`, which has tabs between.
    pub fn parse(line: &str) -> Self {
        let parse = || {
            let mut fields = line.splitn(5, '\t');
            let kind = serde_json::from_value(fields.next()?.into()).ok()?;
            let (extension, name) = (fields.next()?, fields.next()?);
            let result = serde_json::from_value(fields.next()?.into()).ok()?;
            let reason = fields.next().filter(|reason| !reason.is_empty());
            Some(Self {
                kind,
                extension: (kind != Kind::Boot).then(|| extension.to_owned()),
                name: name.to_owned(),
                result,
                reason: reason.map(str::to_owned),
            })
        };
        parse().unwrap_or_else(|| Self::failed_boot(format!("the guest has reported `{line}`")))
    }

    pub fn failed_boot(reason: String) -> Self {
        Self {
            kind: Kind::Boot,
            extension: None,
            name: "boot".to_owned(),
            result: Proof::Failed,
            reason: Some(reason),
        }
    }

    pub fn title(&self) -> String {
        let name = &self.name;
        match self.kind {
            Kind::Boot => name.clone(),
            Kind::Extension => format!("extension {name}"),
            Kind::Unit => format!("unit {name}"),
            Kind::Handler => format!("handler {name}"),
        }
    }

    pub fn result_name(&self) -> &'static str {
        match self.result {
            Proof::Proven => "proven",
            Proof::Failed => "failed",
            Proof::Unproven => "unproven",
        }
    }
}

impl Report {
    /// The disk's files say which extensions and handlers there are, so the guest cannot pass by its silence.
    pub(super) fn new(
        architecture: Arch,
        kvm: bool,
        extensions: &[ExtensionStatus],
        findings: Findings,
    ) -> Self {
        let mut cases = findings.cases;
        for reason in cases.iter_mut().filter_map(|case| case.reason.as_mut()) {
            *reason = redact(reason);
        }
        // A machine may boot well, and stop later.
        let is_failed_boot = |case: &Case| case.kind == Kind::Boot && case.result != Proof::Proven;
        if cases.iter().any(is_failed_boot) {
            cases.retain(|case| case.kind != Kind::Boot || is_failed_boot(case));
        }
        for extension in extensions {
            let handlers = extension.handlers.iter();
            let handlers = handlers.map(|handler| (Kind::Handler, handler.name.to_string()));
            let owner = Some(extension.name.clone());
            for (kind, name) in handlers.chain([(Kind::Extension, extension.name.clone())]) {
                let is_same =
                    |case: &Case| case.kind == kind && case.extension == owner && case.name == name;
                if !cases.iter().any(is_same) {
                    cases.push(Case {
                        kind,
                        extension: owner.clone(),
                        name,
                        result: Proof::Unproven,
                        reason: None,
                    });
                }
            }
        }
        Self {
            schema: SCHEMA,
            ok: cases.iter().all(|case| case.result == Proof::Proven),
            architecture,
            kvm,
            cases,
            stand_ins: findings.stand_ins,
            logs: None,
        }
    }

    /// One line for each case and each stand-in.
    pub fn summary(&self) -> String {
        let cases = self.cases.iter();
        let cases = cases.map(|case| format!("{:9}{}\n", case.result_name(), case.title()));
        let stand_ins = self.stand_ins.iter();
        let stand_ins = stand_ins.map(|missing| format!("with a stand-in for {missing}\n"));
        cases.chain(stand_ins).collect()
    }

    /// Fails with the cause of each case that has one.
    pub fn verdict(&self) -> Result<()> {
        if self.ok {
            return Ok(());
        }
        let finding = |case: &Case| {
            let (title, reason) = (case.title(), case.reason.as_ref()?);
            Some(match case.kind {
                Kind::Boot => error!("the boot has failed: {reason}"),
                _ => error!("the {title} is not proven: {reason}"),
            })
        };
        let error = Error::new("the disk has not passed its test")
            .with_findings(self.cases.iter().filter_map(finding).collect());
        Err(match &self.logs {
            Some(logs) => error.hint(format!(
                "the console and the journal are in {}",
                logs.display()
            )),
            None => error,
        })
    }
}
