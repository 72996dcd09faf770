//! A root that is being made into a node's image. Only files change, and nothing is run.

use std::fs::File;
use std::path::Path;

use super::candidate::Candidate;
use super::change::Change;
use super::copy::Ledger;
use super::installed::{self, Form, Installed};
use super::record::{Pending, Record, Step};
use super::root::Root;
use super::status::{self, Status};
use super::swap::Swap;
use super::{Action, Outcome, kubelet, labels, setup};
use crate::extension::audit::Subject;
use crate::image::os_release::FIRST_SYSTEMD_WITH_WILDCARD;
use crate::support::error::{Result, error};
use crate::support::progress::Progress;

pub struct Bakery<'p> {
    root: Root,
    progress: &'p dyn Progress,
    _lock: File,
}

impl<'p> Bakery<'p> {
    /// Waits for any other run on that root.
    pub fn open(path: &Path, progress: &'p dyn Progress) -> Result<Self> {
        let root = Root::open(path)?;
        Ok(Self {
            _lock: root.lock(progress)?,
            root,
            progress,
        })
    }

    pub fn status(&self) -> Result<Status> {
        status::of_root(&self.root)
    }

    pub fn install(&self, subject: &Subject, form: Form) -> Result<Outcome> {
        self.with_records(|record, ledger| {
            let root = &self.root;
            let candidate = Candidate::choose(subject, root.arch()?)?;
            candidate.check_role(kubelet::control_plane_file(root), self.progress)?;
            let old = installed::find(root, candidate.name())?;
            setup::adopt(root, &old, record)?;
            let is_there = old.exists();
            if is_there && old.form() != form {
                return Err(other_form(&old));
            }
            let has_changed = match form {
                Form::Image => self.place(&candidate, &old, record)?,
                Form::Copy => self.copy(&candidate, is_there, ledger)?,
            };
            let action = match (has_changed, is_there) {
                (false, _) => Action::Unchanged,
                (true, false) => Action::Installed,
                (true, true) => Action::Upgraded,
            };
            if action == Action::Upgraded {
                labels::withdraw(root, &old.name)?;
            }
            let new = Some(candidate.manifest());
            Ok(Outcome::new(&old.name, action, old.manifest(), new))
        })
    }

    pub fn remove(&self, name: &str, force: bool) -> Result<Outcome> {
        self.with_records(|record, ledger| {
            let root = &self.root;
            let old = installed::removable(root, name, force)?;
            setup::adopt(root, &old, record)?;
            if old.form() == Form::Copy {
                ledger.check_owns(root, name)?;
                labels::withdraw(root, name)?;
                ledger.remove(root, name)?;
            } else {
                let swap = Swap::removing(root, &old, self.progress)?;
                labels::withdraw(root, name)?;
                self.carry_out(name, swap, None, record)?;
            }
            Ok(Outcome::new(name, Action::Removed, old.manifest(), None))
        })
    }

    /// Clears up after a killed run first, and after this one whatever its result.
    fn with_records(
        &self,
        work: impl FnOnce(&mut Record, &mut Ledger) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let root = &self.root;
        let (mut record, mut ledger) = (Record::load(root)?, Ledger::load(root)?);
        ledger.recover(root)?;
        if let Some(change) = Change::interrupted(root, &mut record) {
            match change.pending.step {
                Step::Placing | Step::Undoing => change.undo(|| ())?,
                Step::Activating | Step::Done => change.finish()?,
            }
        }
        let outcome = work(&mut record, &mut ledger);
        let taken_back = setup::take_back(root, &mut record, self.progress);
        outcome.and_then(|outcome| taken_back.map(|_| outcome))
    }

    fn place(&self, candidate: &Candidate, old: &Installed, record: &mut Record) -> Result<bool> {
        let (root, systemd) = (&self.root, self.root.systemd_version());
        if !root.has_program("systemd-sysext") {
            let error = error!("the root has no systemd-sysext, so it would never merge the image")
                .hint("install it there, or pass `--copy` to put the files into its /usr");
            match systemd.is_some() || root.has("/usr/lib/systemd/systemd") {
                true => return Err(error),
                // This may be a part of an image, or systemd may come later.
                false => self.progress.warn(&error),
            }
        }
        candidate.check_release(root, systemd)?;
        candidate.check_signer(root)?;
        let is_placed = candidate.is_placed(root, old) && old.lasts();
        if !is_placed {
            let swap = Swap::installing(root, old, candidate.unsigned_root_hash(), self.progress)?;
            self.carry_out(&old.name, swap, Some(candidate), record)?;
            setup::mention_package_manager(root, self.progress);
        }
        setup::add(root, systemd, record, self.progress)?;
        Ok(!is_placed)
    }

    fn copy(&self, candidate: &Candidate, is_there: bool, ledger: &mut Ledger) -> Result<bool> {
        let root = &self.root;
        // No systemd reads a copy's extension-release, so an old one is no obstacle.
        let systemd = (root.systemd_version()).max(Some(FIRST_SYSTEMD_WITH_WILDCARD));
        candidate.check_release(root, systemd)?;
        if ledger.holds(root, candidate) {
            return Ok(false);
        }
        if is_there {
            ledger.check_owns(root, candidate.name())?;
        }
        ledger.install(root, candidate).map(|()| true)
    }

    fn carry_out(
        &self,
        name: &str,
        swap: Swap,
        candidate: Option<&Candidate>,
        record: &mut Record,
    ) -> Result<()> {
        let pending = Pending {
            name: name.to_owned(),
            step: Step::Placing,
            swap,
            activation: None,
        };
        let change = Change::begin(&self.root, record, pending)?;
        change.place(candidate, |_| Ok(()))?.finish()
    }
}

/// An image over a copy would mix the files of two versions.
pub fn other_form(old: &Installed) -> crate::support::error::Error {
    let name = &old.name;
    let (form, how) = match old.form() {
        Form::Image => ("an image", "without `--copy`"),
        Form::Copy => ("a copy in /usr", "with `--root` and `--copy`"),
    };
    error!("`{name}` is installed as {form}").hint(format!(
        "upgrade it {how}, or run `node remove {name}` first"
    ))
}
