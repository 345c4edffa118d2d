//! Worker threads that persist between searches.

use rayon_core::{ThreadPool, ThreadPoolBuilder, Yield};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{process, thread};

/// How long a thread polls before it sleeps. Waking one takes as long as a whole small search.
const PATIENCE: Duration = Duration::from_micros(150);

/// Whether a job of so many multiplications gains from more threads.
pub fn is_worthwhile(multiplications: usize) -> bool {
    thread_local!(static LAST: Cell<Option<Instant>> = const { Cell::new(None) });
    // A middling job does only if it follows another closely, when the workers are still awake.
    let follows_another =
        || LAST.replace(Some(Instant::now())).is_some_and(|last| last.elapsed() < PATIENCE);
    multiplications >= 1 << 23 || (multiplications >= 1 << 20 && follows_another())
}

/// The cores that this process may use.
pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, usize::from))
}

/// Runs `work` on up to `threads` threads, this one included, which draw from the same `parts`.
pub fn share<P, R: Send>(
    threads: usize,
    parts: impl ExactSizeIterator<Item = P> + Send,
    work: impl Fn(Box<dyn Iterator<Item = P> + '_>) -> R + Sync,
) -> Vec<R> {
    let helpers = threads.min(parts.len()).saturating_sub(1);
    let (parts, results) = (Mutex::new(parts), Mutex::new(Vec::new()));
    let finished = AtomicUsize::new(0);
    let run = || {
        let result = work(Box::new(std::iter::from_fn(|| parts.lock().ok()?.next())));
        results.lock().unwrap_or_else(PoisonError::into_inner).push(result);
    };
    match (helpers > 0).then(pool).flatten() {
        Some(pool) => pool.in_place_scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(|_| {
                    run();
                    rayon_core::spawn(linger);
                    finished.fetch_add(1, Ordering::Relaxed);
                });
            }
            run();
            let deadline = Instant::now() + PATIENCE;
            while finished.load(Ordering::Relaxed) < helpers && Instant::now() < deadline {
                thread::yield_now();
            }
        }),
        None => run(),
    }
    results.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a worker looking for jobs for a little longer.
fn linger() {
    thread_local!(static UNTIL: Cell<Option<Instant>> = const { Cell::new(None) });
    // Called from within itself, by way of a job, this only moves the deadline.
    if UNTIL.replace(Some(Instant::now() + PATIENCE)).is_none() {
        while UNTIL.get().is_some_and(|until| Instant::now() < until) {
            if rayon_core::yield_now() == Some(Yield::Idle) {
                thread::yield_now();
            }
        }
        UNTIL.set(None);
    }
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
