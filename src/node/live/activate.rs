//! Bringing the running node in line with its files, and going back if that fails.

use super::Node;
use crate::image::tree::ImagePath;
use crate::node::change::Change;
use crate::node::copy::Ledger;
use crate::node::installed;
use crate::node::record::{Activation, Step};
use crate::node::runtime::Runtime;
use crate::support::error::{Error, Result, error};
use crate::wiring::units_target;

impl Node<'_> {
    /// Takes a change whose files are in place to its end, or else back to its start.
    pub(super) fn complete(&self, change: Change<'_>) -> Result<()> {
        let name = change.pending.name.clone();
        let Some(activation) = change.pending.activation.clone() else {
            return change.finish();
        };
        let Err(failure) = self.activate(&name, &activation) else {
            return change.finish();
        };
        if activation.is_copy {
            change.finish()?;
            return Err(failure.context(format!(
                "the files of `{name}` are gone, but the node has not followed"
            )));
        }
        self.progress
            .note("that failed: putting back what was there");
        let verb = if activation.is_removal {
            "remove"
        } else {
            "install"
        };
        Err(
            match change.undo(|| self.go_back(&name, &activation)).flatten() {
                Ok(()) => {
                    failure.context(format!("cannot {verb} `{name}`, so the node is as it was"))
                }
                Err(second) => second
                    .context(format!(
                        "cannot {verb} `{name}`, and going back has failed too"
                    ))
                    .with_findings(vec![failure]),
            },
        )
    }

    /// Settles a killed run's change. That the change fails is no failure of this run.
    pub(super) fn resume(&self, change: Change<'_>) -> Result<()> {
        let (name, activation) = (
            change.pending.name.clone(),
            change.pending.activation.clone(),
        );
        self.progress
            .note(&format!("settling an interrupted change of `{name}`"));
        // Pods may have come since, so what has not begun to change the node is not begun now.
        let extension = installed::find(&self.root, &name)?;
        let is_late = |activation: &Activation| {
            let guard = |runtime| super::guard::check_pods(&self.root, &runtime, &name, activation);
            (extension.is_stale() || activation.is_copy) && self.runtime().and_then(guard).is_err()
        };
        let settled = match (change.pending.step, activation) {
            (Step::Done, _) => return change.finish(),
            (Step::Placing, _) | (Step::Undoing, None) => return change.undo(|| ()),
            (Step::Activating, Some(activation)) if is_late(&activation) => {
                change.undo(|| self.start_units(&name))?
            }
            (Step::Activating, _) => self.complete(change),
            (Step::Undoing, Some(activation)) => {
                change.undo(|| self.go_back(&name, &activation))?
            }
        };
        settled.unwrap_or_else(|error| self.progress.warn(&error));
        Ok(())
    }

    fn activate(&self, name: &str, activation: &Activation) -> Result<()> {
        self.merge(name, activation)?;
        if activation.restarts {
            self.restart(activation.expects_cri || !activation.is_removal)?;
        }
        if !activation.is_removal {
            return self.confirm(name);
        }
        match installed::find(&self.root, name)?.is_merged {
            true => Err(
                error!("it is still merged, from a place that nodegraft does not know")
                    .hint("`systemd-sysext list` shows where"),
            ),
            false => Ok(()),
        }
    }

    /// Goes as far as it can, since the runtime matters more than the merge.
    fn go_back(&self, name: &str, activation: &Activation) -> Result<()> {
        let merged = self.merge(name, activation);
        // What kept the change from merging, such as another's bad image, leaves the old merge standing.
        let extension = installed::find(&self.root, name)?;
        let merged = merged.or_else(|error| match extension.is_stale() {
            true => Err(error),
            false => self.start_units(name),
        });
        let runtime = self.runtime()?;
        match activation.restarts && (runtime.invocation != activation.invocation) {
            true => self.restart(activation.expects_cri).and(merged),
            false => merged,
        }
    }

    fn merge(&self, name: &str, activation: &Activation) -> Result<()> {
        if activation.refreshes || activation.is_copy {
            self.stop_units(name)?;
        }
        if activation.is_copy {
            Ledger::load(&self.root)?.remove(&self.root, name)?;
        } else if activation.refreshes {
            self.progress.note("merging the extensions");
            self.systemd.refresh()?;
        }
        self.systemd.systemctl(&["daemon-reload"])?;
        self.start_units(name)
    }

    fn restart(&self, expects_cri: bool) -> Result<()> {
        self.progress.note("restarting the container runtime");
        let restarted = self.service.restart(&self.systemd);
        if expects_cri {
            restarted?;
            Runtime::wait(&self.systemd, &self.service)?;
        } else if let Err(error) = restarted {
            self.progress.warn(&error);
        }
        Runtime::forget_composition()
    }

    /// Fails unless the extension is merged and each of its handlers can work.
    pub(super) fn confirm(&self, name: &str) -> Result<()> {
        let extensions = self.look(false)?.extensions;
        let extension = (extensions.iter().find(|extension| extension.name == name))
            .ok_or_else(|| error!("its image has gone"))?;
        let faults: Vec<_> = extension.faults().iter().map(Error::to_string).collect();
        match faults.is_empty() {
            true => Ok(()),
            false => Err(Error::new(faults.join("; ")).hint(self.service.log_hint())),
        }
    }

    /// The target that starts the extension's units, and those units, as `/usr` has them now.
    fn units(&self, name: &str) -> Result<Option<(String, Vec<String>)>> {
        let Ok(target) = name.parse().map(|name| units_target(&name)) else {
            return Ok(None);
        };
        let file = ImagePath::fixed("/usr/lib/systemd/system").join(&target)?;
        let text = self
            .root
            .view()
            .read_text(&file, 1 << 20)?
            .unwrap_or_default();
        let wanted = text.lines().filter_map(|line| line.strip_prefix("Wants="));
        Ok(Some((target, wanted.map(String::from).collect())))
    }

    /// While their programs are still there. One that will not stop is no reason to give up.
    fn stop_units(&self, name: &str) -> Result<()> {
        for unit in self.units(name)?.iter().flat_map(|(_, units)| units) {
            if let Err(error) = self.systemd.systemctl(&["stop", "--", unit]) {
                self.progress.detail(&error.to_string());
            }
            _ = self.systemd.systemctl(&["reset-failed", "--", unit]);
        }
        Ok(())
    }

    fn start_units(&self, name: &str) -> Result<()> {
        match self.units(name)? {
            // Starting a target starts what it wants, even if it is active.
            Some((target, units)) if !units.is_empty() => {
                self.systemd.systemctl(&["start", &target])?;
            }
            // Most extensions never had one.
            Some((target, _)) => _ = self.systemd.systemctl(&["stop", &target]),
            None => {}
        }
        Ok(())
    }
}
