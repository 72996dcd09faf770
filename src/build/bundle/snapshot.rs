//! What a build asks of a base's root file system: recorded on one side of an air gap, replayed on the other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::write::Members;
use crate::image::store::Store;
use crate::image::tree::view::ReadSeek;
use crate::image::tree::{Entry, ImagePath, View};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::disk;
use crate::support::error::{Result, error};
use crate::target::{Base, RootFacts};

/// Files that only resolving reads, such as apt's settings with their passwords, are not in it.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    facts: RootFacts,
    image: Option<String>,
    #[serde(flatten)]
    answers: Answers,
    files: BTreeMap<ImagePath, Sha256>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Answers {
    entries: BTreeMap<ImagePath, Entry>,
    #[serde(rename = "folders")]
    directories: BTreeMap<ImagePath, Vec<String>>,
}

pub struct Recorder {
    root: Arc<dyn View>,
    facts: RootFacts,
    image: Option<String>,
    asked: Mutex<(Answers, BTreeSet<ImagePath>)>,
}

impl Recorder {
    /// Puts a recorder in front of the base's root file system, if it has one.
    pub fn attach(base: &mut Base) -> Option<Arc<Self>> {
        let (root, facts) = base.root.clone().zip(base.root_facts())?;
        let recorder = Arc::new(Self {
            root,
            facts,
            image: base.image.clone(),
            asked: Mutex::default(),
        });
        base.root = Some(recorder.clone());
        Some(recorder)
    }

    pub fn snapshot(&self, members: &mut Members, store: &Store) -> Result<Snapshot> {
        let (answers, opened) = self.asked().clone();
        let mut files = BTreeMap::new();
        for path in opened {
            let blob = store.add_local(self.root.open_file(&path)?)?;
            files.insert(path.clone(), members.add_input(path.name(), blob));
        }
        Ok(Snapshot {
            facts: self.facts.clone(),
            image: self.image.clone(),
            answers,
            files,
        })
    }

    fn asked(&self) -> std::sync::MutexGuard<'_, (Answers, BTreeSet<ImagePath>)> {
        self.asked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl View for Recorder {
    fn entry(&self, path: &ImagePath) -> Result<Entry> {
        self.root
            .entry(path)
            .inspect(|entry| drop(self.asked().0.entries.insert(path.clone(), entry.clone())))
    }

    fn names(&self, directory: &ImagePath) -> Result<Vec<String>> {
        self.root.names(directory).inspect(|names| {
            drop(
                self.asked()
                    .0
                    .directories
                    .insert(directory.clone(), names.clone()),
            )
        })
    }

    fn open_file(&self, file: &ImagePath) -> Result<Box<dyn ReadSeek>> {
        self.root
            .open_file(file)
            .inspect(|_| _ = self.asked().1.insert(file.clone()))
    }
}

impl Snapshot {
    /// `locate` gives the place of one of the bundle's inputs.
    pub fn into_base(
        self,
        arch: Arch,
        locate: impl Fn(Sha256, &str) -> Result<PathBuf>,
    ) -> Result<Base> {
        let place =
            |(path, sha256): (ImagePath, Sha256)| Ok((path.clone(), locate(sha256, path.name())?));
        let files = self.files.into_iter().map(place).collect::<Result<_>>()?;
        let base = Base::of_facts(
            Arc::new(Replay {
                answers: self.answers,
                files,
            }),
            self.facts,
            arch,
        )?;
        Ok(Base {
            image: self.image,
            ..base
        })
    }
}

struct Replay {
    answers: Answers,
    files: BTreeMap<ImagePath, PathBuf>,
}

fn recorded<'a, T>(answers: &'a BTreeMap<ImagePath, T>, path: &ImagePath) -> Result<&'a T> {
    answers.get(path).ok_or_else(|| {
        error!("the bundle does not say what the base has at {path}")
            .hint("make the bundle again with this version of nodegraft")
            .not_found()
    })
}

impl View for Replay {
    fn entry(&self, path: &ImagePath) -> Result<Entry> {
        recorded(&self.answers.entries, path).cloned()
    }

    fn names(&self, directory: &ImagePath) -> Result<Vec<String>> {
        recorded(&self.answers.directories, directory).cloned()
    }

    fn open_file(&self, file: &ImagePath) -> Result<Box<dyn ReadSeek>> {
        Ok(Box::new(disk::open(recorded(&self.files, file)?)?))
    }
}
