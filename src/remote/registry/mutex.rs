//! Locking the state that transfer threads share.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Each locked value of the client changes in one step, so a thread that panics leaves it whole.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
