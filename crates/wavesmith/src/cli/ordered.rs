//! A parallel map that yields its results in order, with a bounded reorder buffer.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Condvar, Mutex};
use std::thread;

use super::interrupts;

/// No new item starts while the reorder buffer exceeds this many bytes.
const MAX_BUFFERED_BYTES: usize = 8 << 20;
/// As large as the main thread's, so that no input needs more with `-j`.
const STACK_SIZE: usize = 8 << 20;

struct Queue<Outcome, Finish> {
    started_count: usize,
    finished_count: usize,
    is_stopped: bool,
    /// The reorder buffer: each result and its size, by item index.
    buffered: BTreeMap<usize, (Outcome, usize)>,
    buffered_bytes: usize,
    finish: Finish,
}

/// Passes `finish` the result of each index below `count`, in order, until it breaks. `work` also returns the
/// result's size in bytes.
pub(super) fn for_each<Outcome: Send>(
    count: usize,
    threads: usize,
    work: impl Fn(usize) -> (Outcome, usize) + Sync,
    mut finish: impl FnMut(Outcome) -> ControlFlow<()> + Send,
) {
    if threads.min(count) <= 1 {
        let _ = (0..count).try_for_each(|index| finish(work(index).0));
        return;
    }
    let queue = Queue {
        started_count: 0,
        finished_count: 0,
        is_stopped: false,
        buffered: BTreeMap::new(),
        buffered_bytes: 0,
        finish,
    };
    let (queue, has_capacity) = (Mutex::new(queue), Condvar::new());
    let next = |done: Option<(usize, (Outcome, usize))>| {
        let mut queue = queue.lock().ok()?;
        if let Some((index, outcome)) = done {
            queue.insert_result(index, outcome);
            has_capacity.notify_all();
        }
        queue = has_capacity
            .wait_while(queue, |queue| queue.buffered_bytes > MAX_BUFFERED_BYTES && !queue.is_stopped)
            .ok()?;
        queue.started_count += 1;
        (queue.started_count <= count && !queue.is_stopped).then_some(queue.started_count - 1)
    };
    let run_worker = || {
        let mut done = None;
        while let Some(index) = next(done) {
            done = Some((index, work(index)));
        }
    };
    interrupts::start_signal_thread();
    thread::scope(|scope| {
        // If spawning fails, the threads that did start do all the work.
        for _ in 1..threads.min(count) {
            thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, run_worker).ok();
        }
        run_worker();
    });
}

impl<Outcome, Finish: FnMut(Outcome) -> ControlFlow<()>> Queue<Outcome, Finish> {
    fn insert_result(&mut self, index: usize, (outcome, size): (Outcome, usize)) {
        let size = size + size_of::<Outcome>();
        self.buffered.insert(index, (outcome, size));
        self.buffered_bytes += size;
        while !self.is_stopped
            && let Some((outcome, size)) = self.buffered.remove(&self.finished_count)
        {
            self.finished_count += 1;
            self.buffered_bytes -= size;
            self.is_stopped = (self.finish)(outcome).is_break();
        }
    }
}
