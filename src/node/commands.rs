//! The node commands. The installer makes every change, but for the files of a copy.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::candidate::Candidate;
use super::copy::Ledger;
use super::installed::{self, Form};
use super::root::Root;
use super::status::{self, Status};
use super::{Action, Outcome, installer, kubelet};
use crate::extension::audit::Subject;
use crate::support::arch::Arch;
use crate::support::error::{Error, Result, error};
use crate::support::progress::Progress;
use crate::support::text;
use crate::wiring::installer::ImageFacts;

const FOREIGN_CHECK: &str = "foreign-extension";

/// What a change may do although the installer would refuse it.
#[derive(Default)]
pub struct Waivers {
    /// Running pods may suffer.
    pub force: bool,
    /// Each is `CHECK` or `CHECK=GLOB`.
    pub allow: Vec<String>,
}

/// The machine that nodegraft runs on, or a root that is being baked.
pub struct ManagedNode<'p> {
    root: Root,
    is_running: bool,
    /// The CRI socket that the user has named.
    socket: Option<PathBuf>,
    progress: &'p dyn Progress,
}

impl<'p> ManagedNode<'p> {
    pub fn running(socket: Option<PathBuf>, progress: &'p dyn Progress) -> Result<Self> {
        if !rustix::process::geteuid().is_root() {
            return Err(error!("only root can work on the running node")
                .hint("run this with `sudo`, or name an image's root directory with `--root`"));
        }
        if !Path::new("/run/systemd/system").is_dir() {
            return Err(error!("this machine was not booted with systemd").hint(
                "while an image is being made, pass `--root DIR`, or `--root /` from inside it",
            ));
        }
        Ok(Self {
            root: Root::open("/".as_ref())?,
            is_running: true,
            socket,
            progress,
        })
    }

    pub fn baked(root: &Path, progress: &'p dyn Progress) -> Result<Self> {
        Ok(Self {
            root: Root::open(root)?,
            is_running: false,
            socket: None,
            progress,
        })
    }

    /// The architecture is `None` for a root that has no programs to tell it by.
    pub fn arch(&self) -> Result<Option<Arch>> {
        if !self.is_running {
            return self.root.arch();
        }
        let system = rustix::system::uname();
        system.machine().to_string_lossy().parse().map(Some)
    }

    pub fn status(&self, probes: bool) -> Result<Status> {
        if !self.is_running {
            return status::of_root(&self.root);
        }
        if probes {
            self.run("nodegraft", &[], &["prove-all".into()], &Waivers::default())?;
        }
        status::of_node(&self.root, self.arch()?, self.socket.clone(), probes)
    }

    pub fn install(&self, subject: &Subject, waivers: &Waivers) -> Result<Outcome> {
        let candidate = Candidate::choose(subject, self.arch()?)?;
        let contents = candidate.contents()?;
        candidate.check_signer(&self.root)?;
        self.settle_copies()?;
        let facts = candidate.facts(&contents);
        let mut words = vec!["install".into(), candidate.absolute_path()?.into()];
        if !self.is_running {
            words.push(format!("--arch={}", facts.arch).into());
        }
        let outcome = self.run(candidate.name(), &[facts], &words, waivers)?;
        outcome.ok_or_else(|| error!("the installer has not said what it did"))
    }

    pub fn rollback(&self, name: &str, waivers: &Waivers) -> Result<Outcome> {
        let outcome = self.run(name, &[], &["rollback".into()], waivers)?;
        outcome.ok_or_else(|| self.not_installed(name))
    }

    pub fn remove(&self, name: &str, force: bool) -> Result<Outcome> {
        self.settle_copies()?;
        let old = installed::find(&self.root, name)?;
        if old.form() == Form::Copy {
            Ledger::load(&self.root)?.check_owns(&self.root, name)?;
            if !self.is_running {
                let lock = self.root.lock(self.progress)?;
                delete_copy(&self.root, name)?;
                drop(lock);
                // A root that has booted has the copy's files in /etc, which the installer takes back.
                if self.root.has(&format!("/var/lib/nodegraft/host/{name}")) {
                    self.run(name, &[], &["remove".into()], &Waivers::default())?;
                }
                return Ok(Outcome::new(name, Action::Removed, old.manifest(), None));
            }
        }
        let allow = Vec::from_iter(force.then(|| FOREIGN_CHECK.to_owned()));
        match self.run(name, &[], &["remove".into()], &Waivers { force, allow }) {
            Err(error) if error.report().check == Some(FOREIGN_CHECK) => {
                Err(error.replace_hint("`--force` removes it all the same"))
            }
            outcome => outcome?.ok_or_else(|| self.not_installed(name)),
        }
    }

    /// Puts the image's files into the root's own `/usr`.
    pub fn copy(&self, subject: &Subject) -> Result<Outcome> {
        let root = &self.root;
        let _lock = root.lock(self.progress)?;
        let mut ledger = Ledger::load(root)?;
        ledger.recover(root)?;
        let candidate = Candidate::choose(subject, self.arch()?)?;
        candidate.check_role(kubelet::control_plane_file(root), self.progress)?;
        candidate.check_release(root)?;
        let (name, old) = (candidate.name(), installed::find(root, candidate.name())?);
        // A copy under an image would mix the files of two versions.
        if old.exists() && old.form() == Form::Image {
            return Err(error!("`{name}` is installed as an image").hint(format!(
                "upgrade it without `--copy`, or run `node remove {name}` first"
            )));
        }
        let action = if ledger.holds(root, &candidate) {
            Action::Unchanged
        } else if old.exists() {
            ledger.check_owns(root, name)?;
            ledger.install(root, &candidate)?;
            status::withdraw_labels(root, name)?;
            Action::Upgraded
        } else {
            ledger.install(root, &candidate)?;
            Action::Installed
        };
        let new = Some(candidate.manifest());
        Ok(Outcome::new(name, action, old.manifest(), new))
    }

    fn settle_copies(&self) -> Result<()> {
        let _lock = self.root.lock(self.progress)?;
        Ledger::load(&self.root)?.recover(&self.root)
    }

    fn run(
        &self,
        name: &str,
        images: &[ImageFacts<'_>],
        words: &[OsString],
        waivers: &Waivers,
    ) -> Result<Option<Outcome>> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
            return Err(self.not_installed(name));
        }
        let mut arguments = words.to_vec();
        if !self.is_running {
            arguments.extend(["--root".into(), self.root.path().into()]);
        }
        if let Some(socket) = &self.socket {
            arguments.extend(["--socket".into(), socket.into()]);
        }
        arguments.extend(waivers.force.then(|| "--force".into()));
        for waiver in &waivers.allow {
            arguments.extend(["--allow".into(), waiver.into()]);
        }
        installer::run(name, images, &arguments, self.progress)
    }

    fn not_installed(&self, name: &str) -> Error {
        let mut others = installed::all(&self.root).unwrap_or_default();
        others.retain(|extension| extension.data().is_some());
        let hint = if others.is_empty() {
            "no extension of nodegraft's is installed".to_owned()
        } else {
            let names = others.iter().map(|extension| &extension.name);
            format!("installed: {}", text::list(names))
        };
        error!("the extension `{name}` is not installed").hint(hint)
    }
}

/// Deletes the files of a copy. The caller has locked the root.
pub(super) fn delete_copy(root: &Root, name: &str) -> Result<()> {
    let mut ledger = Ledger::load(root)?;
    ledger.check_owns(root, name)?;
    status::withdraw_labels(root, name)?;
    ledger.remove(root, name)
}
