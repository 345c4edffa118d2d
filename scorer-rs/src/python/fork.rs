//! Makes `fork` wait for calls in progress, so that a child never inherits a held lock.

use pyo3::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, thread};

/// Rises only under the GIL, which a thread that forks from Python holds.
static CALLS: AtomicUsize = AtomicUsize::new(0);

struct Call;

impl Drop for Call {
    fn drop(&mut self) {
        CALLS.fetch_sub(1, Ordering::Release);
    }
}

/// Runs `work` without the GIL. Every lock must be taken and released within it.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> T {
    CALLS.fetch_add(1, Ordering::Relaxed);
    py.detach(|| {
        let _call = Call;
        work()
    })
}

/// `os.register_at_fork` would not do: other hooks may run after ours and let go of the GIL.
#[expect(unsafe_code)]
pub fn register() -> io::Result<()> {
    extern "C" fn wait_for_calls() {
        while CALLS.load(Ordering::Acquire) > 0 {
            thread::yield_now();
        }
    }
    // Safety: the handler only reads an atomic, and Python never unloads an extension.
    match unsafe { libc::pthread_atfork(Some(wait_for_calls), None, None) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}
