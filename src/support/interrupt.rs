//! Clearing unfinished work away when Ctrl-C or SIGTERM ends the process.
//!
//! Nothing depends on this: what a killed run leaves, the next one removes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::support::disk;

/// What is left to clear away, numbered in the order in which it came.
type Cleanups = BTreeMap<u64, Box<dyn Fn() + Send>>;

static UNFINISHED: Mutex<Cleanups> = Mutex::new(BTreeMap::new());

/// Keeps an interrupt waiting until the result is dropped.
pub fn hold() -> MutexGuard<'static, Cleanups> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Something that is cleared away when this is dropped, or when the process is interrupted.
pub struct Unfinished(u64);

impl Unfinished {
    /// Removes a file or a directory.
    pub fn new(path: PathBuf) -> Self {
        Self::with(move || {
            // Other threads may still be adding files.
            let _ = (0..3).find(|_| disk::remove(&path).is_ok());
        })
    }

    /// An interrupt runs the latest `cleanup` first.
    pub fn with(cleanup: impl Fn() + Send + 'static) -> Self {
        static WATCH: Once = Once::new();
        WATCH.call_once(watch);
        let mut unfinished = hold();
        let number = unfinished.keys().next_back().map_or(0, |last| last + 1);
        unfinished.insert(number, Box::new(cleanup));
        Self(number)
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let mut unfinished = hold();
        if let Some(cleanup) = unfinished.remove(&self.0) {
            cleanup();
        }
    }
}

fn watch() {
    let Ok(mut signals) = signal_hook::iterator::Signals::new([SIGINT, SIGTERM]) else {
        return;
    };
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            // Held to the end, so that no thread commits a directory that is half removed.
            let unfinished = hold();
            unfinished.values().rev().for_each(|cleanup| cleanup());
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
}
