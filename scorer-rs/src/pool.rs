//! Worker threads that persist between searches.

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{process, thread};

/// The cores that this process may use.
pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, usize::from))
}

/// Runs `work` on up to `threads` threads, this one included, which draw from the same `parts`.
pub fn share<P, R: Send>(
    threads: usize,
    parts: impl ExactSizeIterator<Item = P> + Send,
    work: impl Fn(&mut dyn Iterator<Item = P>) -> R + Sync,
) -> Vec<R> {
    let helpers = threads.min(parts.len()).saturating_sub(1);
    let (parts, results) = (Mutex::new(parts), Mutex::new(Vec::new()));
    let run = || {
        let result = work(&mut std::iter::from_fn(|| parts.lock().ok()?.next()));
        results.lock().unwrap_or_else(PoisonError::into_inner).push(result);
    };
    match (helpers > 0).then(pool).flatten() {
        Some(pool) => pool.in_place_scope(|scope| {
            (0..helpers).for_each(|_| scope.spawn(|_| run()));
            run();
        }),
        None => run(),
    }
    results.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// `None` if the system refuses more threads.
fn pool() -> Option<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked child inherits the pool but not its threads, so it leaks that one and starts anew.
    if pool.is_none_or(|(owner, _)| owner != process::id()) {
        let builder = ThreadPoolBuilder::new().num_threads(cores().max(2) - 1);
        let started = builder.thread_name(|_| "recsys-scorer".into()).build().ok()?;
        *pool = Some((process::id(), Box::leak(Box::new(started))));
    }
    pool.map(|(_, pool)| pool)
}
