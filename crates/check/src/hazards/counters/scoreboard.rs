//! The scoreboard: which outstanding operation is pending on which register. It is dense within a block and sparse
//! between blocks.
//!
//! A *key* is a register unit, or a pseudo-register for a class of memory operations.

use std::ops::Range;

use wavesmith_isa::{Counter, Events, Subtarget, set_bits};

use super::queues::{Queue, QueueSet, Queues};
use crate::dataflow::Join;

/// A set of tables, by index.
pub(super) type TableSet = u64;

/// The scores of one kind of pending event. Within a table a younger event outlasts an older one, so each key needs
/// one score.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ScoreTable {
    pub(super) queue: usize,
    /// A second queue of the same operation. The event ends when either queue has retired it.
    pub(super) second_queue: usize,
    /// The operation writes the key. Otherwise it reads it, and others may too.
    pub(super) writes: bool,
    /// The operation is not of the second queue, but finishes before the next one that [`Scoreboard::anchor`] names.
    pub(super) needs_anchor: bool,
}

/// The second sequence number of an event that waits for its anchor.
const UNANCHORED: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Score {
    sequence: u32,
    second_sequence: u32,
    producer: u32,
}

/// An operation that is still pending on a key.
#[derive(Clone, Copy)]
pub(super) struct PendingEvent {
    pub(super) key: usize,
    pub(super) table: usize,
    pub(super) producer: usize,
    pub(super) counter: Counter,
    /// The least strict wait on `counter` that ends it.
    pub(super) count: u8,
}

pub(super) struct Scoreboard {
    pub(super) queues: Queues,
    tables: Vec<(ScoreTable, Vec<Score>)>,
    /// By key: the tables that may have an event pending on it. The bits of retired operations are cleared lazily.
    pending_tables: Vec<TableSet>,
    /// A bit for each key whose `pending_tables` may not be empty.
    dirty_keys: Vec<u64>,
    /// The tables and keys of events that wait for an anchor.
    unanchored: Vec<(usize, usize)>,
    /// Something was concluded that only [`Inference::Logical`](super::transfer::Proof) allows.
    pub(super) used_logical_inference: bool,
}

impl Scoreboard {
    pub(super) fn new(subtarget: &Subtarget, keys: usize) -> Scoreboard {
        Scoreboard {
            queues: Queues::new(subtarget),
            tables: Vec::new(),
            pending_tables: vec![0; keys],
            dirty_keys: vec![0; keys.div_ceil(64)],
            unanchored: Vec::new(),
            used_logical_inference: false,
        }
    }

    /// The index of `table`, which is made on first use.
    pub(super) fn intern_table(&mut self, table: ScoreTable) -> usize {
        self.tables.iter().position(|(known, _)| *known == table).unwrap_or_else(|| {
            self.tables.push((table, Vec::new()));
            self.tables.len() - 1
        })
    }

    pub(super) fn select_tables(&self, test: impl Fn(&ScoreTable) -> bool) -> TableSet {
        self.tables
            .iter()
            .enumerate()
            .fold(0, |set, (index, (table, _))| set | u64::from(test(table)) << index)
    }

    pub(super) fn get_table(&self, index: usize) -> ScoreTable {
        self.tables[index].0
    }

    /// Makes the last issued operation pending on `keys`.
    #[inline]
    pub(super) fn add_pending(&mut self, table: usize, keys: Range<usize>, producer: usize) {
        let ScoreTable { queue, second_queue, needs_anchor, .. } = self.tables[table].0;
        let sequence = self.queues[queue].issued;
        let second_sequence = if needs_anchor { UNANCHORED } else { self.queues[second_queue].issued };
        self.store_score(table, keys, Score { sequence, second_sequence, producer: producer as u32 });
    }

    /// The operation that was issued last finishes after all that need an anchor.
    pub(super) fn set_anchor(&mut self) {
        for (table, key) in self.unanchored.drain(..) {
            let (ScoreTable { second_queue, .. }, scores) = &mut self.tables[table];
            scores[key].second_sequence = self.queues[*second_queue].issued;
        }
    }

    /// Makes the operation of `pending` also pending on `key`, attributed to `producer`.
    pub(super) fn extend(&mut self, pending: PendingEvent, key: usize, producer: usize) {
        let score = Score { producer: producer as u32, ..self.tables[pending.table].1[pending.key] };
        self.store_score(pending.table, key..key + 1, score);
    }

    #[inline]
    fn store_score(&mut self, table: usize, keys: Range<usize>, score: Score) {
        let scores = &mut self.tables[table].1;
        if scores.len() < keys.end {
            scores.resize(keys.end.next_multiple_of(128), Score::default());
        }
        if score.second_sequence == UNANCHORED {
            self.unanchored.extend(keys.clone().map(|key| (table, key)));
        }
        for key in keys {
            scores[key] = score;
            self.pending_tables[key] |= 1 << table;
            self.dirty_keys[key / 64] |= 1 << (key % 64);
        }
    }

    #[inline]
    pub(super) fn release(&mut self, keys: Range<usize>, tables: TableSet) {
        self.pending_tables[keys].iter_mut().for_each(|pending_tables| *pending_tables &= !tables);
    }

    /// A quick test that rules out most instructions.
    #[inline]
    pub(super) fn may_be_pending(&self, keys: Range<usize>, tables: TableSet) -> bool {
        self.pending_tables[keys].iter().any(|pending_tables| pending_tables & tables != 0)
    }

    /// Visits the events of `tables` that are pending on `keys`.
    #[inline]
    pub(super) fn for_each_pending(
        &mut self,
        keys: Range<usize>,
        tables: TableSet,
        mut visit: impl FnMut(PendingEvent),
    ) {
        for key in keys {
            for table in set_bits(self.pending_tables[key] & tables) {
                if let Some(score) = self.get_pending_score(table, key) {
                    let queue = self.tables[table].0.queue;
                    let counter = self.queues[queue].counter;
                    let count = if self.queues.is_mixed(counter) {
                        0
                    } else {
                        self.queues.get_age(queue, score.sequence)
                    };
                    visit(PendingEvent { key, table, producer: score.producer as usize, counter, count });
                }
            }
        }
    }

    #[inline]
    fn get_pending_score(&mut self, table: usize, key: usize) -> Option<Score> {
        let (ScoreTable { queue, second_queue, writes, .. }, ref scores) = self.tables[table];
        let score = scores[key];
        if score.sequence > self.queues[queue].done {
            if score.second_sequence > self.queues[second_queue].done {
                return Some(score);
            }
            let Queue { counter, events, .. } = self.queues[queue];
            self.used_logical_inference |= counter == Counter::X || writes && events == Events::ALU_XDL;
        }
        self.pending_tables[key] &= !(1 << table);
        None
    }

    /// Moves all pending events into a snapshot, and leaves the scoreboard empty.
    pub(super) fn save(&mut self) -> Snapshot {
        self.unanchored.clear();
        let mut entries = Vec::new();
        for chunk in 0..self.dirty_keys.len() {
            for key in set_bits(std::mem::take(&mut self.dirty_keys[chunk])).map(|bit| chunk * 64 + bit) {
                for table in set_bits(self.pending_tables[key]) {
                    let Some(score) = self.get_pending_score(table, key) else { continue };
                    let ScoreTable { queue, second_queue, .. } = self.tables[table].0;
                    let second_age = if score.second_sequence == UNANCHORED {
                        -1
                    } else {
                        self.queues.get_age(second_queue, score.second_sequence) as i8
                    };
                    let ages = [self.queues.get_age(queue, score.sequence) as i8, second_age];
                    entries.push(Entry {
                        key: key as u32,
                        table: table as u8,
                        ages,
                        producer: score.producer,
                    });
                }
                self.pending_tables[key] = 0;
            }
        }
        Snapshot { busy: self.queues.get_busy(), entries }
    }

    /// Loads `snapshot` into an empty scoreboard.
    pub(super) fn restore(&mut self, snapshot: &Snapshot) {
        self.queues.restart(snapshot.busy);
        for entry in &snapshot.entries {
            let (table, key) = (usize::from(entry.table), entry.key as usize);
            let ScoreTable { queue, second_queue, .. } = self.tables[table].0;
            let get_sequence = |queue: usize, age: i8| {
                u32::try_from(age).map_or(UNANCHORED, |age| self.queues[queue].issued - age)
            };
            let (sequence, second_sequence) =
                (get_sequence(queue, entry.ages[0]), get_sequence(second_queue, entry.ages[1]));
            self.store_score(
                table,
                key..key + 1,
                Score { sequence, second_sequence, producer: entry.producer },
            );
        }
    }
}

/// What may be outstanding at the edge of a block.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    busy: QueueSet,
    /// Sorted by key and table.
    entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    key: u32,
    table: u8,
    /// The fewest younger operations on any path, in each of the table's queues; -1 without an anchor.
    ages: [i8; 2],
    producer: u32,
}

impl Snapshot {
    pub(super) fn with_busy(busy: QueueSet) -> Snapshot {
        Snapshot { busy, entries: Vec::new() }
    }
}

impl Join for Snapshot {
    fn join(&mut self, other: &Snapshot) -> bool {
        let order = |entry: &Entry| (entry.key, entry.table);
        let mut changed = other.busy & !self.busy != 0;
        self.busy |= other.busy;
        let (known, mut next) = (self.entries.len(), 0);
        for incoming in &other.entries {
            while next < known && order(&self.entries[next]) < order(incoming) {
                next += 1;
            }
            match self.entries[..known].get_mut(next).filter(|current| order(current) == order(incoming)) {
                Some(current)
                    if current.ages[0] <= incoming.ages[0] && current.ages[1] <= incoming.ages[1] =>
                {
                    continue;
                }
                Some(current) => {
                    let ages = [0, 1].map(|queue| current.ages[queue].min(incoming.ages[queue]));
                    *current = Entry { ages, ..*incoming };
                }
                None => self.entries.push(*incoming),
            }
            changed = true;
        }
        if self.entries.len() > known {
            self.entries.sort_by_key(order);
        }
        changed
    }
}
