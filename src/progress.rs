//! How the stages tell the user what is going on without printing.

use crate::error::Error;

/// Receives messages and tasks from any thread.
pub trait Progress: Send + Sync {
    /// Something that the user should see, unless they asked for quiet.
    fn note(&self, text: &str);
    /// Something that only `-v` shows.
    fn detail(&self, text: &str);
    fn warn(&self, warning: &Error);
    /// Starts a long step of `total` bytes, which ends when the result is dropped.
    fn task(&self, label: &str, total: Option<u64>) -> Box<dyn Task>;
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
    fn task(&self, _: &str, _: Option<u64>) -> Box<dyn Task> {
        Box::new(Silent)
    }
}

impl Task for Silent {
    fn advance(&self, _: u64) {}
}
