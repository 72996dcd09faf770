//! Clearing unfinished work away when Ctrl-C or SIGTERM ends the process.
//!
//! Nothing depends on this: what a killed run leaves, the next one removes.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::support::disk;

static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Keeps an interrupt waiting until the result is dropped.
pub fn hold() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file or a directory that is removed when this is dropped, or when the process is interrupted.
pub struct Unfinished(PathBuf);

impl Unfinished {
    pub fn new(path: PathBuf) -> Self {
        static WATCH: Once = Once::new();
        WATCH.call_once(watch);
        hold().push(path.clone());
        Self(path)
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let mut unfinished = hold();
        let _ = disk::remove(&self.0);
        unfinished.retain(|path| *path != self.0);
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
            for path in unfinished.iter() {
                // Other threads may still be adding files.
                let _ = (0..3).find(|_| disk::remove(path).is_ok());
            }
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
}
