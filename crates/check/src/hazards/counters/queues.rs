//! A target's counters, split into queues of operations that finish in a known order, or in none.

use wavesmith_isa::{Counter, CounterRule, Events, Subtarget, set_bits};

/// A set of queues, by index.
pub(super) type QueueSet = u32;

/// Operations get the sequence numbers 1, 2, 3... as they issue.
#[derive(Clone, Copy)]
pub(super) struct Queue {
    pub(super) counter: Counter,
    pub(super) events: Events,
    is_ordered: bool,
    /// The counter's largest value. The wave stalls rather than exceed it.
    capacity: u32,
    pub(super) issued: u32,
    /// Every sequence number up to this one has finished.
    pub(super) done: u32,
}

#[derive(Default)]
pub(super) struct Queues {
    queues: Vec<Queue>,
    by_counter: [QueueSet; Counter::COUNT],
    by_event: [QueueSet; 32],
    /// The queues that may have something outstanding.
    busy: QueueSet,
    /// The queue, if any, that counts the operations of several others once more, in one order.
    pub(super) shared: QueueSet,
}

impl Queues {
    pub(super) fn new(subtarget: &Subtarget) -> Queues {
        let mut all = Queues::default();
        for rule in subtarget.counters {
            let unordered = rule.in_order.iter().fold(rule.events, |rest, &group| rest - group);
            rule.in_order.iter().for_each(|&group| _ = all.add(rule, group, true));
            unordered.iter().for_each(|event| _ = all.add(rule, event, false));
            if rule.events.intersects(subtarget.shared_valu_order) {
                all.shared = all.add(rule, subtarget.shared_valu_order, true);
            }
        }
        all
    }

    fn add(&mut self, rule: &CounterRule, events: Events, is_ordered: bool) -> QueueSet {
        let queue = 1 << self.queues.len();
        self.by_counter[rule.counter as usize] |= queue;
        set_bits(events.bits()).for_each(|event| self.by_event[event] |= queue);
        let capacity = rule.max.into();
        self.queues.push(Queue { counter: rule.counter, events, is_ordered, capacity, issued: 0, done: 0 });
        queue
    }

    pub(super) fn select_by_counter(&self, counter: Counter) -> QueueSet {
        self.by_counter[counter as usize]
    }

    pub(super) fn select_by_events(&self, events: Events) -> QueueSet {
        set_bits(events.bits()).fold(0, |queues, event| queues | self.by_event[event])
    }

    pub(super) fn get_busy(&self) -> QueueSet {
        self.busy
    }

    /// Whether operations of several queues share `counter` just now, so that it falls in no known order.
    pub(super) fn is_mixed(&self, counter: Counter) -> bool {
        (self.busy & !self.shared & self.select_by_counter(counter)).count_ones() > 1
    }

    /// For operations that may or may not have been issued, which make nothing older.
    pub(super) fn assume_busy(&mut self, queues: QueueSet) {
        self.busy |= queues;
    }

    pub(super) fn issue(&mut self, queues: QueueSet) {
        self.busy |= queues;
        for index in set_bits(queues) {
            let queue = &mut self.queues[index];
            queue.issued += 1;
            if queue.is_ordered {
                queue.done = queue.done.max(queue.issued.saturating_sub(queue.capacity));
            }
        }
    }

    /// An operation that may be skipped makes nothing older, so it shares the last sequence number if that is
    /// outstanding.
    pub(super) fn issue_skippable(&mut self, queues: QueueSet) {
        let is_idle = |&index: &usize| self.queues[index].done == self.queues[index].issued;
        self.issue(set_bits(queues).filter(is_idle).fold(0, |idle, index| idle | 1 << index));
        self.busy |= queues;
    }

    /// Finishes all but the youngest `count` operations of each of `queues` that has an order.
    pub(super) fn retire(&mut self, queues: QueueSet, count: u8) {
        for index in set_bits(queues & self.busy) {
            let queue = &mut self.queues[index];
            if count == 0 || queue.is_ordered {
                queue.done = queue.done.max(queue.issued.saturating_sub(count.into()));
            }
        }
        if count == 0 {
            self.busy &= !queues;
        }
    }

    /// How many operations are known to finish after the one with this sequence number.
    pub(super) fn get_age(&self, queue: usize, sequence: u32) -> u8 {
        let queue = &self.queues[queue];
        if queue.is_ordered { (queue.issued - sequence) as u8 } else { 0 }
    }

    /// Retires every operation, and reserves sequence numbers in each of `busy` for a full counter of earlier ones.
    pub(super) fn restart(&mut self, busy: QueueSet) {
        self.retire(self.busy, 0);
        self.busy = busy;
        set_bits(busy).for_each(|index| self.queues[index].issued += self.queues[index].capacity);
    }
}

impl std::ops::Index<usize> for Queues {
    type Output = Queue;

    fn index(&self, queue: usize) -> &Queue {
        &self.queues[queue]
    }
}
