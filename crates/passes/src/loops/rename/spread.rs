//! Moves one group at a time into the widest hole between the others, so every step leaves a valid assignment.

use super::timelines::Timelines;
use super::values::Run;

const BANKS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(in crate::loops) struct Spread {
    /// How many operations between one use of a register and the next are enough.
    pub reach: u32,
    pub banks: Banking,
}

/// What to do on a target whose VGPRs are in banks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::loops) enum Banking {
    Keep,
    /// Go to another bank for much more slack.
    Roam,
    /// Go to the bank that needs the fewest switches in this order, whatever its slack.
    Gather,
}

impl Spread {
    pub(in crate::loops) const NEAR: Spread = Spread { reach: 24, banks: Banking::Keep };
    pub(in crate::loops) const FAR: Spread = Spread { reach: 256, banks: Banking::Roam };
}

/// How far each group moves, and the probes that this took.
pub(super) fn shifts(run: &Run, how: Spread) -> (Vec<i16>, usize) {
    let mut timelines = Timelines::new(run, |_| true);
    let mut shifts = vec![0; run.groups.len()];
    let neighbours = if how.banks == Banking::Gather { run.bank_neighbours() } else { Vec::new() };
    for (index, group) in run.groups.iter().enumerate().filter(|(_, group)| !group.is_fixed()) {
        let mut votes = [0; BANKS];
        let first = neighbours.partition_point(|&(own, _)| own < index);
        for &(_, other) in neighbours[first..].iter().take_while(|&&(own, _)| own == index) {
            votes[run.groups[other].bank(shifts[other])] += 1;
        }
        let most = 3 * 2 * how.reach;
        // Slack before a value counts double, and a switch counts more than any slack.
        let score = |bank: usize, [before, after]: [u32; 2]| {
            let slack = 2 * before.min(most / 3) + after.min(most / 3);
            1 + votes[bank] * (most + 1) + if bank == group.bank(0) { slack } else { slack * 3 / 4 }
        };
        timelines.release(index, 0);
        let mut best = timelines.slack(index, 0, |_| true).map_or(0, |slack| score(group.bank(0), slack));
        let ideals: [u32; BANKS] = std::array::from_fn(|bank| score(bank, [u32::MAX; 2]));
        let ideal = ideals.into_iter().max().unwrap_or(0);
        for shift in run.shifts(index, how.banks != Banking::Keep).into_iter().flatten() {
            let bank = group.bank(shift);
            if best == ideal {
                break;
            } else if best < ideals[bank]
                && let Some(slack) = timelines.slack(index, shift, |slack| score(bank, slack) > best)
            {
                (best, shifts[index]) = (score(bank, slack), shift);
            }
        }
        timelines.take(index, shifts[index]);
    }
    (shifts, timelines.probes)
}
