//! Extensions whose files are copied into a root's own `/usr`.
//!
//! Every new file is first written beside its place. Only then are all renamed, which a later run
//! can repeat.

mod members;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::members::{Copied, Copies};
use super::candidate::Candidate;
use super::root::{Root, incoming, outgoing};
use crate::extension::manifest::{from_versioned_json, to_pretty_json};
use crate::image::format;
use crate::image::tree::{Entry, ImagePath};
use crate::support::disk;
use crate::support::error::{Context, Result, error};

const SCHEMA: u32 = 1;
/// The ledger is kept with the files, since an image's `/var` may not reach its nodes.
const LEDGER: &str = "/usr/lib/nodegraft/copied.json";
const STAGED_IMAGE: &str = "/usr/.#nodegraft-image";

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    schema: u32,
    extensions: BTreeMap<String, Copied>,
    /// The directories that the root did not have.
    #[serde(rename = "folders")]
    directories: BTreeSet<ImagePath>,
    /// The root's own files that were replaced. Each is kept beside its place.
    originals: BTreeSet<ImagePath>,
    pending: Option<Pending>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Pending {
    name: String,
    /// A removal has no new version.
    new: Option<Copied>,
    /// Every new file is waiting beside its place.
    is_ready: bool,
}

impl Ledger {
    pub fn load(root: &Root) -> Result<Self> {
        match root.view().read(&ImagePath::fixed(LEDGER), 1 << 30)? {
            Some(bytes) => {
                from_versioned_json(&bytes, SCHEMA).context(|| format!("cannot read {LEDGER}"))
            }
            None => Ok(Self {
                schema: SCHEMA,
                ..Self::default()
            }),
        }
    }

    /// The extension that a killed run was copying or removing.
    pub fn unfinished(&self) -> Option<&str> {
        self.pending.as_ref().map(|pending| &*pending.name)
    }

    /// Finishes or undoes what a killed run began.
    pub fn recover(&mut self, root: &Root) -> Result<()> {
        root.remove(&ImagePath::fixed(STAGED_IMAGE))?;
        if self.pending.is_some() || self.extensions.is_empty() {
            self.settle(root)
        } else {
            Ok(())
        }
    }

    pub fn holds(&self, root: &Root, candidate: &Candidate) -> bool {
        let stands = |path| root.entry(path).is_ok_and(|entry| entry != Entry::Absent);
        self.extensions.get(candidate.name()).is_some_and(|copied| {
            copied.image == candidate.checksum.sha256 && copied.files.keys().all(stands)
        })
    }

    /// Refuses unless a copied extension's files are known and can be changed.
    pub fn check_owns(&self, root: &Root, name: &str) -> Result<()> {
        if !self.extensions.contains_key(name) {
            return Err(error!(
                "`{name}` is part of the node's own /usr, and `--copy` did not put it there"
            )
            .hint("change it where the node's image is made"));
        }
        check_writable(root)
    }

    pub fn install(&mut self, root: &Root, candidate: &Candidate) -> Result<()> {
        check_writable(root)?;
        let staged = ImagePath::fixed(STAGED_IMAGE);
        self.directories.extend(root.missing_directories(&staged)?);
        root.create_directories_above(&staged)?;
        let image = root.file(&staged)?;
        let prepared = candidate
            .stage(&image)
            .and_then(|()| self.prepare(root, candidate, &image));
        root.remove(&staged)?;
        prepared.and(self.settle(root))
    }

    pub fn remove(&mut self, root: &Root, name: &str) -> Result<()> {
        self.pending = Some(Pending {
            name: name.to_owned(),
            new: None,
            is_ready: true,
        });
        self.save(root)?;
        self.settle(root)
    }

    fn save(&mut self, root: &Root) -> Result<()> {
        let file = ImagePath::fixed(LEDGER);
        self.directories.extend(root.missing_directories(&file)?);
        root.write(&file, &to_pretty_json(self)?)
    }

    fn copies(&self) -> Copies<'_> {
        Copies {
            extensions: &self.extensions,
            directories: &self.directories,
        }
    }

    fn is_ours(&self, path: &ImagePath) -> bool {
        self.extensions
            .values()
            .any(|copied| copied.files.contains_key(path))
    }

    fn prepare(&mut self, root: &Root, candidate: &Candidate, image: &Path) -> Result<()> {
        let name = candidate.name();
        let mut plan = self.copies().plan(root, name, image)?;
        if plan.needs_clearing {
            self.remove(root, name)?;
            plan = self.copies().plan(root, name, image)?;
        }
        let mut pending = Pending {
            name: name.to_owned(),
            new: Some(Copied {
                image: candidate.checksum.sha256,
                files: plan.files,
                directories: plan.directories.keys().cloned().collect(),
            }),
            is_ready: false,
        };
        plan.directories
            .retain(|directory, _| !root.has(directory.as_str()));
        self.directories.extend(plan.directories.keys().cloned());
        self.pending = Some(pending.clone());
        self.save(root)?;
        for (directory, mode) in &plan.directories {
            if !root.has(directory.as_str()) {
                root.create_directory(directory, mode.bits().into())?;
            }
        }
        format::walk(image, &mut |member| members::write_beside(root, member))?;

        for path in pending.new.iter().flat_map(|new| new.files.keys()) {
            if root.entry(path)? != Entry::Absent && !self.is_ours(path) {
                self.originals.insert(path.clone());
            }
        }
        rustix::fs::syncfs(disk::open(image)?).context(|| "cannot write the files to disk")?;
        pending.is_ready = true;
        self.pending = Some(pending);
        self.save(root)
    }

    /// Carries out a pending change that is ready, and drops one that is not.
    fn settle(&mut self, root: &Root) -> Result<()> {
        if let Some(pending) = self.pending.take() {
            if pending.is_ready {
                self.carry_out(root, pending)?
            } else {
                pending
                    .new
                    .iter()
                    .flat_map(|new| new.files.keys())
                    .try_for_each(|path| root.remove(&incoming(path)?))?
            }
        }
        self.prune(root);
        if !self.extensions.is_empty() {
            return self.save(root);
        }
        let ledger = ImagePath::fixed(LEDGER);
        root.remove(&ledger)?;
        self.directories.extend(ledger.parent());
        self.prune(root);
        Ok(())
    }

    fn carry_out(&mut self, root: &Root, Pending { name, new, .. }: Pending) -> Result<()> {
        for path in new.iter().flat_map(|new| new.files.keys()) {
            let original = outgoing(path)?;
            if self.originals.contains(path) && root.entry(&original)? == Entry::Absent {
                root.hard_link(path, &original)?;
            }
            root.rename(&incoming(path)?, path)?;
        }
        let old = match new {
            Some(new) => self.extensions.insert(name, new),
            None => self.extensions.remove(&name),
        };
        for path in old.iter().flat_map(|old| old.files.keys()) {
            if self.is_ours(path) {
                continue;
            }
            if self.originals.remove(path) {
                root.rename(&outgoing(path)?, path)?;
            } else if root.entry(path)? != Entry::Directory {
                root.remove(path)?;
            }
        }
        Ok(())
    }

    /// Removes the empty directories that no extension's image has.
    fn prune(&mut self, root: &Root) {
        let directories = std::mem::take(&mut self.directories).into_iter().rev();
        let is_used = |directory: &ImagePath| {
            self.extensions
                .values()
                .any(|copied| copied.directories.contains(directory))
        };
        self.directories = directories
            .filter(|directory| is_used(directory) || !root.prune(directory))
            .collect();
    }
}

fn check_writable(root: &Root) -> Result<()> {
    if root.can_change(&ImagePath::fixed(LEDGER)) {
        Ok(())
    } else {
        Err(error!("cannot write to the root's /usr").hint(
            "run this as root; while extensions are merged, `systemd-sysext unmerge` frees /usr",
        ))
    }
}
