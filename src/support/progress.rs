//! How the stages tell the user what is going on without printing.

use crate::support::error::{Error, Result, error};

/// Receives messages and tasks from any thread.
pub trait Progress: Send + Sync {
    /// Something that the user should see, unless they asked for quiet.
    fn note(&self, text: &str);
    /// Something that only `-v` shows.
    fn detail(&self, text: &str);
    fn warn(&self, warning: &Error);
    /// How many warnings there have been.
    fn warnings(&self) -> usize;
    /// Starts a long step of `total` bytes, which ends when the result is dropped.
    fn task(&self, label: &str, total: Option<u64>) -> Box<dyn Task>;
}

/// What `--strict` asks for.
pub fn require_no_warning(progress: &dyn Progress) -> Result<()> {
    let error = match progress.warnings() {
        0 => return Ok(()),
        1 => error!("there is a warning, and `--strict` is given"),
        count => error!("there are {count} warnings, and `--strict` is given"),
    };
    Err(error
        .hint("follow the hints, or waive a check's warning by its name in the recipe's `allow`"))
}

pub trait Task: Send + Sync {
    fn advance(&self, bytes: u64);
}

/// Shows nothing.
pub struct Silent;

impl Progress for Silent {
    fn note(&self, _: &str) {}
    fn detail(&self, _: &str) {}
    fn warn(&self, _: &Error) {}
    fn warnings(&self) -> usize {
        0
    }
    fn task(&self, _: &str, _: Option<u64>) -> Box<dyn Task> {
        Box::new(Silent)
    }
}

impl Task for Silent {
    fn advance(&self, _: u64) {}
}
