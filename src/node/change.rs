//! One install or removal as a transaction: it is finished or undone, by this run or the next.

use std::path::Path;

use super::candidate::Candidate;
use super::record::{Pending, Record, Step};
use super::root::{Root, incoming};
use crate::support::error::Result;

pub struct Change<'r> {
    root: &'r Root,
    record: &'r mut Record,
    pub pending: Pending,
}

impl<'r> Change<'r> {
    pub fn begin(root: &'r Root, record: &'r mut Record, pending: Pending) -> Result<Self> {
        if let Some(placed) = &pending.swap.placed {
            record.claim_folders_above(root, placed)?;
        }
        record.pending = Some(pending.clone());
        record.save(root)?;
        Ok(Self {
            root,
            record,
            pending,
        })
    }

    /// The change that a killed run left.
    pub fn interrupted(root: &'r Root, record: &'r mut Record) -> Option<Self> {
        let pending = record.pending.clone()?;
        Some(Self {
            root,
            record,
            pending,
        })
    }

    /// Puts the files in place, if `approve` likes the copy of the new image. A failure ends the change.
    pub fn place(
        mut self,
        candidate: Option<&Candidate>,
        approve: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Self> {
        let (root, swap) = (self.root, &self.pending.swap);
        let place = || {
            if let Some((candidate, placed)) = candidate.zip(swap.placed.as_ref()) {
                root.create_folders_above(placed)?;
                let waiting = incoming(placed)?;
                root.remove(&waiting)?;
                candidate.stage(&root.file(&waiting)?)?;
                approve(&root.file(&waiting)?)?;
            }
            swap.apply(root)
        };
        match place().and_then(|()| self.set_step(Step::Activating)) {
            Ok(()) => Ok(self),
            Err(error) => self.undo(|| ()).and(Err(error)),
        }
    }

    fn set_step(&mut self, step: Step) -> Result<()> {
        self.pending.step = step;
        self.record.set_step(self.root, step)
    }

    pub fn finish(mut self) -> Result<()> {
        self.set_step(Step::Done)?;
        self.pending.swap.finish(self.root)?;
        self.end()
    }

    /// Puts the old files back, and then has `follow` bring the running node in line.
    pub fn undo<T>(mut self, follow: impl FnOnce() -> T) -> Result<T> {
        // While placing, the disk may be too full to write to, and the step means undoing already.
        if self.pending.step != Step::Placing {
            self.set_step(Step::Undoing)?;
        }
        self.pending.swap.undo(self.root)?;
        let followed = follow();
        self.end().map(|()| followed)
    }

    fn end(self) -> Result<()> {
        self.record.pending = None;
        self.record.save(self.root)
    }
}
