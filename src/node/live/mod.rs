//! The running node: install, status and remove.

mod activate;
mod guard;

use std::path::{Path, PathBuf};

use super::candidate::Candidate;
use super::change::Change;
use super::copy::Ledger;
use super::installed::{self, Form, Installed};
use super::record::{Activation, Pending, Record, Step};
use super::root::Root;
use super::runtime::Runtime;
use super::service::{Service, host_of};
use super::status::{self, Status};
use super::swap::Swap;
use super::systemd::{self, Systemd};
use super::{Action, Outcome, bake, kubelet, labels, probe, setup};
use crate::extension::audit::Subject;
use crate::support::arch::Arch;
use crate::support::error::{Result, error};
use crate::support::progress::Progress;

pub struct Node<'p> {
    root: Root,
    pub arch: Arch,
    /// The version of systemd-sysext, if the node has it.
    sysext: Option<u32>,
    service: Service,
    systemd: Systemd<'p>,
    progress: &'p dyn Progress,
    /// The extension whose interrupted change this run has settled.
    settled: Option<String>,
}

impl<'p> Node<'p> {
    /// The machine that nodegraft runs on. `socket` is CRI's, where it cannot be found.
    pub fn open(socket: Option<PathBuf>, progress: &'p dyn Progress) -> Result<Self> {
        if !rustix::process::geteuid().is_root() {
            return Err(error!("only root can work on the running node")
                .hint("run this with `sudo`, or name an image's root folder with `--root`"));
        }
        if !Path::new("/run/systemd/system").is_dir() {
            return Err(error!("this machine was not booted with systemd").hint(
                "while an image is being made, pass `--root DIR`, or `--root /` from inside it",
            ));
        }
        let systemd = Systemd {
            lock: None,
            progress,
        };
        let root = Root::open("/".as_ref())?;
        let extensions = installed::all(&root)?;
        let data = extensions.iter().filter_map(Installed::data);
        let wired = data.filter(|data| Runtime::is_concerned(data));
        let hosts: Vec<_> = wired.map(|data| host_of(&data.manifest)).collect();
        Ok(Self {
            root,
            arch: rustix::system::uname()
                .machine()
                .to_string_lossy()
                .parse()?,
            sysext: systemd.sysext_version()?,
            service: Service::find(&systemd, &hosts, socket)?,
            systemd,
            progress,
            settled: None,
        })
    }

    pub fn status(mut self, probes: bool) -> Result<Status> {
        if !probes {
            return self.look(false);
        }
        self.systemd.lock = Some(self.root.lock(self.progress)?);
        self.clear_probes();
        let status = self.look(true);
        self.clear_probes();
        status
    }

    pub fn install(mut self, subject: &Subject, force: bool) -> Result<Outcome> {
        self.check_sysext()?;
        let hosts = Vec::from_iter(subject.manifest().map(host_of));
        self.service = Service::find(&self.systemd, &hosts, self.service.socket)?;
        self.with_records(|node, record| node.install_image(subject, force, record))
    }

    pub fn remove(self, name: &str, force: bool) -> Result<Outcome> {
        self.with_records(|node, record| node.remove_extension(name, force, record))
    }

    fn runtime(&self) -> Result<Runtime> {
        Runtime::find(&self.systemd, &self.service)
    }

    fn look(&self, probes: bool) -> Result<Status> {
        status::of_node(&self.root, self.arch, self.sysext, &self.runtime()?, probes)
    }

    fn check_sysext(&self) -> Result<()> {
        self.sysext.map(drop).ok_or_else(|| {
            error!("this node has no systemd-sysext, which merges extensions").hint(
                "install it, or copy the files with `node install --root / --copy` and reboot",
            )
        })
    }

    fn clear_probes(&self) {
        let Ok((cri, _)) = self.runtime().and_then(|runtime| runtime.ask()) else {
            return;
        };
        if let Err(error) = probe::clear(&cri, &self.systemd) {
            (self.progress).warn(&error.context("cannot remove a probe's sandbox"));
        }
    }

    /// Settles what a killed run left first, and tidies after this one whatever its result.
    fn with_records(
        mut self,
        work: impl FnOnce(&Self, &mut Record) -> Result<Outcome>,
    ) -> Result<Outcome> {
        self.systemd.lock = Some(self.root.lock(self.progress)?);
        let mut record = Record::load(&self.root)?;
        systemd::clear_trial_mount();
        Ledger::load(&self.root)?.recover(&self.root)?;
        self.clear_probes();
        if let Some(change) = Change::interrupted(&self.root, &mut record) {
            self.settled = Some(change.pending.name.clone());
            self.resume(change)?;
        }
        let outcome = work(&self, &mut record);
        let tidied = self.tidy(&mut record);
        outcome.and_then(|outcome| tidied.map(|()| outcome))
    }

    fn tidy(&self, record: &mut Record) -> Result<()> {
        if record.pending.is_none() && setup::take_back(&self.root, record, self.progress)? {
            self.systemd.systemctl(&["daemon-reload"])?;
        }
        if labels::are_wanted(&self.root)
            && let Err(error) = labels::publish(&self.root, &self.look(false)?.extensions)
        {
            let error = error.context("Node Feature Discovery does not get the node's labels");
            let hint =
                "set those that `nodegraft node status --labels` prints with `kubectl label`";
            self.progress.warn(&error.replace_hint(hint));
        }
        Ok(())
    }

    fn install_image(
        &self,
        subject: &Subject,
        force: bool,
        record: &mut Record,
    ) -> Result<Outcome> {
        let root = &self.root;
        let candidate = Candidate::choose(subject, Some(self.arch))?;
        let name = candidate.name();
        candidate.check_release(root, self.sysext)?;
        candidate.check_signer(root)?;
        candidate.check_role(kubelet::control_plane_sign(root), self.progress)?;
        let old = installed::find(root, name)?;
        if old.form() == Form::Copy {
            return Err(bake::other_form(&old));
        }
        setup::adopt(root, &old, record)?;
        let runtime = self.runtime()?;
        guard::check_needs(&candidate, &runtime)?;

        let is_same = candidate.is_placed(root, &old);
        let is_merged = is_same && old.is_merged && !old.is_stale();
        let is_placed = is_same && old.lasts();
        let action = if is_placed && is_merged && self.confirm(name).is_ok() {
            Action::Unchanged
        } else {
            let swap = match is_placed {
                true => Swap::default(),
                false => {
                    Swap::installing(root, &old, candidate.unsigned_root_hash(), self.progress)?
                }
            };
            let mut activation = activation(&old, &runtime, false);
            activation.refreshes = !is_merged;
            activation.restarts |= Runtime::is_concerned(&candidate.data);
            let guard = || match force {
                true => Ok(()),
                false => guard::check_pods(root, &runtime, name, &activation),
            };
            guard()?;
            let change = self.begin(name, swap, activation.clone(), record)?;
            // Copying takes a while, in which a pod may have come.
            let approve = |image: &Path| {
                self.systemd
                    .try_mount(image, name, candidate.offset())
                    .and_then(|()| guard())
            };
            self.complete(change.place(Some(&candidate), approve)?)?;
            setup::mention_package_manager(root, self.progress);
            match is_same || (old.places.is_empty() && !old.is_merged) {
                true => Action::Installed,
                false => Action::Upgraded,
            }
        };
        if setup::add(root, self.sysext, record, self.progress)? {
            self.systemd.systemctl(&["daemon-reload"])?;
        }
        for warning in self.runtime()?.warnings() {
            self.progress.warn(&error!("{warning}"));
        }
        Ok(Outcome::new(
            name,
            action,
            old.manifest(),
            Some(candidate.manifest()),
        ))
    }

    fn remove_extension(&self, name: &str, force: bool, record: &mut Record) -> Result<Outcome> {
        let root = &self.root;
        if self.settled.as_deref() == Some(name) && !installed::find(root, name)?.exists() {
            return Ok(Outcome::new(name, Action::Removed, None, None));
        }
        let old = installed::removable(root, name, force)?;
        setup::adopt(root, &old, record)?;
        let runtime = self.runtime()?;
        let mut activation = activation(&old, &runtime, true);
        activation.restarts &= runtime.is_running();
        activation.expects_cri &= !force;
        match old.form() {
            Form::Copy => Ledger::load(root)?.check_owns(root, name)?,
            Form::Image if activation.refreshes => self.check_sysext()?,
            Form::Image => {}
        }
        if let Err(refusal) = guard::check_pods(root, &runtime, name, &activation) {
            match force {
                true => (self.progress)
                    .warn(&refusal.replace_hint("a reboot clears what such pods leave")),
                false => return Err(refusal),
            }
        }
        let swap = Swap::removing(root, &old, self.progress)?;
        let change = self.begin(name, swap, activation, record)?;
        // If that fails, so does writing the files afterwards, with a warning.
        _ = labels::withdraw(root, name);
        let change = change.place(None, |_| Ok(()))?;
        self.complete(change)?;
        Ok(Outcome::new(name, Action::Removed, old.manifest(), None))
    }

    fn begin<'r>(
        &'r self,
        name: &str,
        swap: Swap,
        activation: Activation,
        record: &'r mut Record,
    ) -> Result<Change<'r>> {
        let pending = Pending {
            name: name.to_owned(),
            step: Step::Placing,
            swap,
            activation: Some(activation),
        };
        Change::begin(&self.root, record, pending)
    }
}

/// What it takes to be rid of `old`.
fn activation(old: &Installed, runtime: &Runtime, is_removal: bool) -> Activation {
    Activation {
        is_removal,
        is_copy: old.form() == Form::Copy,
        refreshes: old.is_merged,
        restarts: old.active.as_ref().is_some_and(Runtime::is_concerned),
        expects_cri: runtime.ask().is_ok(),
        invocation: runtime.invocation.clone(),
    }
}
