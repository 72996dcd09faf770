//! What nodegraft has added to a root, and the change that it is in the middle of.

use serde::{Deserialize, Serialize};

use super::root::Root;
use super::swap::Swap;
use crate::extension::manifest::{from_versioned_json, to_pretty_json};
use crate::image::tree::ImagePath;
use crate::support::error::{Context, Result};

const SCHEMA: u32 = 1;
const FOLDER: &str = "/var/lib/nodegraft";
const FILE: &str = "/var/lib/nodegraft/record.json";

/// Each step is written here before it is taken.
#[derive(Serialize, Deserialize)]
pub struct Record {
    schema: u32,
    /// Files and links that go with the last extension.
    pub files: Vec<ImagePath>,
    /// Folders that go with it if they are empty, parents first.
    folders: Vec<ImagePath>,
    pub pending: Option<Pending>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Pending {
    pub name: String,
    pub step: Step,
    pub swap: Swap,
    /// `None` where nothing is run.
    pub activation: Option<Activation>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// Only files have changed.
    Placing,
    /// The files are in place, and the running node follows.
    Activating,
    Undoing,
    /// Only what was set aside is left to drop.
    Done,
}

/// What a running node does once the files are in place.
#[derive(Clone, Serialize, Deserialize)]
pub struct Activation {
    pub is_removal: bool,
    /// The extension is a copy, which is deleted for good.
    pub is_copy: bool,
    pub refreshes: bool,
    pub restarts: bool,
    /// CRI answered before, so it must afterwards.
    pub expects_cri: bool,
    /// The runtime's start before the change.
    pub invocation: String,
}

impl Record {
    pub fn load(root: &Root) -> Result<Self> {
        let Some(bytes) = root.view().read(&ImagePath::fixed(FILE), 1 << 20)? else {
            return Ok(Self {
                schema: SCHEMA,
                files: Vec::new(),
                folders: Vec::new(),
                pending: None,
            });
        };
        from_versioned_json(&bytes, SCHEMA)
            .context(|| format!("cannot read {FILE}"))
            .hint("delete it; nodegraft then forgets which units it has added")
    }

    pub fn is_stored(root: &Root) -> bool {
        root.has(FILE)
    }

    pub fn save(&mut self, root: &Root) -> Result<()> {
        let file = ImagePath::fixed(FILE);
        self.claim_folders_above(root, &file)?;
        root.write(&file, &to_pretty_json(self)?)
    }

    /// Takes the folders that `path` still lacks for our own.
    pub fn claim_folders_above(&mut self, root: &Root, path: &ImagePath) -> Result<()> {
        let missing = root.missing_folders(path)?.into_iter();
        // The record's own folder always goes with it.
        (self.folders).extend(missing.filter(|folder| folder.as_str() != FOLDER));
        self.folders.sort();
        self.folders.dedup();
        Ok(())
    }

    pub fn set_step(&mut self, root: &Root, step: Step) -> Result<()> {
        if let Some(pending) = &mut self.pending {
            pending.step = step;
        }
        self.save(root)
    }

    /// Removes all that it lists, and then itself.
    pub fn erase(&mut self, root: &Root) -> Result<()> {
        for file in std::mem::take(&mut self.files) {
            root.remove(&file)?;
        }
        let prune = || self.folders.iter().rev().for_each(|it| _ = root.prune(it));
        prune();
        root.remove(&ImagePath::fixed(FILE))?;
        root.prune(&ImagePath::fixed(FOLDER).join("images")?);
        root.prune(&ImagePath::fixed(FOLDER));
        prune();
        self.folders.clear();
        Ok(())
    }
}
