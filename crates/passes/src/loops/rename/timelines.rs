//! For each register, the sorted ranges of ticks in which it holds a value.

use std::ops::Range;

use smallvec::SmallVec;

use super::values::Run;

pub(super) struct Timelines<'a> {
    run: &'a Run,
    lines: Vec<Line>,
    /// How often a register has been looked at, which is most of the work of renaming.
    pub probes: usize,
}

#[derive(Clone, Default)]
struct Line {
    taken: SmallVec<Range<u32>, 2>,
    /// Where the last look ended. The next is nearly always close by.
    finger: usize,
}

impl<'a> Timelines<'a> {
    /// With the groups that `stays` accepts in their own registers.
    pub(super) fn new(run: &'a Run, stays: impl Fn(usize) -> bool) -> Timelines<'a> {
        let mut timelines = Timelines { run, lines: vec![Line::default(); run.unit_count()], probes: 0 };
        (0..run.groups.len()).filter(|&group| stays(group)).for_each(|group| timelines.take(group, 0));
        timelines
    }

    pub(super) fn take(&mut self, group: usize, shift: i16) {
        for (_, value) in self.run.members(group) {
            let line = &mut self.lines[value.shifted(shift)];
            let index = line.seek(value.ticks.start);
            line.taken.insert(index, value.ticks.clone());
        }
    }

    pub(super) fn release(&mut self, group: usize, shift: i16) {
        for (_, value) in self.run.members(group) {
            let line = &mut self.lines[value.shifted(shift)];
            let index = line.seek(value.ticks.start);
            line.taken.remove(index);
        }
    }

    pub(super) fn fits(&mut self, group: usize, shift: i16) -> bool {
        self.slack(group, shift, |_| true).is_some()
    }

    /// The free ticks before and after the shifted group, if it fits and they are `enough`. In a loop they wrap
    /// around.
    #[inline]
    pub(super) fn slack(
        &mut self,
        group: usize,
        shift: i16,
        enough: impl Fn([u32; 2]) -> bool,
    ) -> Option<[u32; 2]> {
        let (run, mut least) = (self.run, [u32::MAX; 2]);
        for (_, value) in run.members(group) {
            self.probes += 1;
            let [before, after] = self.lines[value.shifted(shift)].slack(&value.ticks, run)?;
            least = [least[0].min(before), least[1].min(after)];
            if !enough(least) {
                return None;
            }
        }
        Some(least)
    }
}

impl Line {
    /// The index of the first range that starts at `tick` or later.
    #[inline]
    fn seek(&mut self, tick: u32) -> usize {
        let (taken, mut index) = (self.taken.as_slice(), self.finger.min(self.taken.len()));
        while index > 0 && taken[index - 1].start >= tick {
            index -= 1;
        }
        while index < taken.len() && taken[index].start < tick {
            index += 1;
        }
        self.finger = index;
        index
    }

    #[inline]
    fn slack(&mut self, ticks: &Range<u32>, run: &Run) -> Option<[u32; 2]> {
        let index = self.seek(ticks.start);
        let taken = self.taken.as_slice();
        let before = match (index.checked_sub(1), taken.last().filter(|_| run.wraps)) {
            (Some(previous), _) => ticks.start.checked_sub(taken[previous].end)?,
            (None, Some(last)) => ticks.start + run.ticks - last.end,
            (None, None) => u32::MAX,
        };
        let after = match (taken.get(index), taken.first().filter(|_| run.wraps)) {
            (Some(next), _) => next.start.checked_sub(ticks.end)?,
            (None, Some(first)) => first.start + run.ticks - ticks.end,
            (None, None) => u32::MAX,
        };
        Some([before, after])
    }
}
