//! Defers termination signals while a temporary file exists.
//!
//! Signals are blocked, never handled, so each keeps the disposition that the parent process set.

#[cfg(not(unix))]
pub(super) use fallback::{defer, start_signal_thread};
#[cfg(unix)]
pub(super) use unix::{defer, start_signal_thread};

#[cfg(unix)]
mod unix {
    use std::sync::RwLock;
    use std::thread;

    use nix::sys::signal::{SigSet, SigmaskHow, Signal, raise};

    /// Each thread that writes a file holds a read lock.
    static WRITING: RwLock<()> = RwLock::new(());

    fn get_termination_signals() -> SigSet {
        Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP | Signal::SIGQUIT
    }

    /// A signal that arrives during `write` is delivered after it.
    pub(crate) fn defer<T>(write: impl FnOnce() -> T) -> T {
        let _writing = WRITING.read();
        // With SIGXFSZ blocked permanently, exceeding the file size limit is an I/O error.
        SigSet::from(Signal::SIGXFSZ).thread_block().ok();
        let before = get_termination_signals().thread_swap_mask(SigmaskHow::SIG_BLOCK);
        let result = write();
        before.and_then(|before| before.thread_set_mask()).ok();
        result
    }

    /// Call before spawning threads that write. A dedicated thread then receives all signals, between writes.
    pub(crate) fn start_signal_thread() {
        get_termination_signals().thread_block().ok();
        let watcher = thread::Builder::new().spawn(|| {
            while let Ok(signal) = get_termination_signals().wait() {
                let _no_writes = WRITING.write();
                raise(signal).and_then(|()| get_termination_signals().thread_unblock()).ok();
                get_termination_signals().thread_block().ok();
            }
        });
        if watcher.is_err() {
            get_termination_signals().thread_unblock().ok();
        }
    }
}

#[cfg(not(unix))]
mod fallback {
    pub(crate) fn defer<T>(write: impl FnOnce() -> T) -> T {
        write()
    }

    pub(crate) fn start_signal_thread() {}
}
