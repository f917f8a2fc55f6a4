//! The priorities that the list scheduler can follow.

use wavesmith_timing::Numbers;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Strategy {
    /// How many cycles of critical path one cycle of waits, nops or bank switches is worth.
    pub overhead_weight: u32,
    /// How many of the most urgent ready operations are compared.
    pub lookahead: usize,
    /// The share, in quarters, of a memory operation's latency that counts as urgency even when nothing in
    /// the block waits for it.
    pub exit_latency_quarters: u32,
    /// Rank matrix instructions, and so what feeds them, by their place in the matrix unit's queue.
    pub follows_matrix_order: bool,
    /// Urgency, in quarter cycles, for each place that an operation stands ahead of another in the old order.
    pub inertia: u32,
    /// Up to this much urgency is added to each operation, by a hash of its place and `seed`.
    pub jitter: u32,
    pub seed: u32,
    /// Issue two VALU operations as one where they fit.
    pub pairs: bool,
    /// The latencies that it plans with.
    pub numbers: Numbers,
    /// How many cycles of critical path it is worth to avoid one cycle at a limit on issue.
    pub limit_weight: u32,
}

impl Strategy {
    pub(crate) const DEFAULT: Strategy = Strategy {
        overhead_weight: 8,
        lookahead: 6,
        exit_latency_quarters: 4,
        follows_matrix_order: true,
        inertia: 0,
        jitter: 0,
        seed: 0,
        pairs: false,
        numbers: Numbers::Llvm,
        limit_weight: 0,
    };
}
