//! Work spread over threads, with results in a fixed order and a bound on memory.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Condvar, Mutex};

use crate::support::error::{Result, error};

/// How many threads compute at once: `--jobs`.
pub fn jobs() -> usize {
    rayon::current_num_threads()
}

/// Runs jobs on the shared pool, and hands their results back in the order of submission.
///
/// It waits for the pool, so it must be driven from a thread outside it, such as those of [`map`].
pub struct Ordered<T> {
    pending: VecDeque<Receiver<T>>,
    window: usize,
}

impl<T: Send + 'static> Ordered<T> {
    pub fn new() -> Self {
        Self::with_window((jobs() * 4).min(32))
    }

    /// `window` is how many jobs may be under way.
    pub fn with_window(window: usize) -> Self {
        Self {
            pending: VecDeque::new(),
            window,
        }
    }

    /// Starts `job`. Once enough are under way, waits for the oldest and returns its result.
    pub fn submit(&mut self, job: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        // Nobody listens once the caller has failed.
        rayon::spawn_fifo(move || drop(sender.send(job())));
        self.pending.push_back(receiver);
        (self.pending.len() > self.window).then(|| self.next())?
    }
}

/// The results that are still outstanding.
impl<T> Iterator for Ordered<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.pending.pop_front()?.recv().ok()
    }
}

/// Applies `step` to each item on at most `threads` threads of its own, so a step may block.
/// After a failure no new item starts, and the error of the earliest failed item is returned.
pub fn map<I, T>(
    items: impl IntoIterator<Item = I>,
    threads: usize,
    step: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>>
where
    I: Send,
    T: Send,
{
    let queue: VecDeque<_> = items.into_iter().enumerate().collect();
    let threads = threads.min(queue.len());
    if threads <= 1 {
        return queue.into_iter().map(|(_, item)| step(item)).collect();
    }
    let queue = Mutex::new(queue);
    let work = || {
        let mut results = Vec::new();
        while let Some((index, item)) = queue.lock().ok().and_then(|mut queue| queue.pop_front()) {
            let result = step(item);
            if let (Err(_), Ok(mut queue)) = (&result, queue.lock()) {
                queue.clear();
            }
            results.push((index, result));
        }
        results
    };
    let mut results = Vec::new();
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| {
            let done = worker.join().map_err(|_| error!("a worker thread crashed"));
            done.map(|done| results.extend(done))
        })
    })?;
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Lets only so many threads into a step at once.
pub struct Gate {
    free: Mutex<usize>,
    freed: Condvar,
}

impl Gate {
    pub fn new(width: usize) -> Self {
        Self {
            free: Mutex::new(width),
            freed: Condvar::new(),
        }
    }

    pub fn pass<T>(&self, step: impl FnOnce() -> T) -> T {
        /// Frees the place even if the step panics, so that the others do not wait for ever.
        struct Place<'a>(&'a Gate);
        impl Drop for Place<'_> {
            fn drop(&mut self) {
                if let Ok(mut free) = self.0.free.lock() {
                    *free += 1;
                }
                self.0.freed.notify_one();
            }
        }
        if let Ok(mut free) = self
            .free
            .lock()
            .and_then(|free| self.freed.wait_while(free, |free| *free == 0))
        {
            *free -= 1;
        }
        let _place = Place(self);
        step()
    }
}
