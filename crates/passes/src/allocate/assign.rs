//! Greedy, priority-based register assignment without splitting: wide groups first, each in the lowest registers that
//! are free for its whole live range. Register hints coalesce copies.
//!
//! The first attempt follows hints and leaves registers idle for a while between values, which frees the
//! scheduler. If that needs more registers than the pressure explains, later attempts pack tightly, move
//! the groups that did not fit to the front, and try the input's own numbers.

use std::cmp::Reverse;

use super::groups::{Group, Groups};
use super::program::Program;
use super::rules::{self, Kind, Rule};
use super::sets::{Buckets, Places};
use super::timeline::Timeline;

/// Registers are handed out in steps of this many, or of a multiple.
pub(super) const STEP: u32 = 8;
/// How many steps a register should stay idle between two values.
const IDLE_STEPS: u32 = 12;
/// How near another value should be, at the least and at best, for a snug fit.
const SNUG_STEPS: [u32; 2] = [64, 4];

pub(super) struct Problem<'a> {
    pub program: &'a Program,
    pub groups: &'a Groups,
    pub rules: Buckets<Rule>,
    /// The registers that may be given out, and those of them that a group may have across a call.
    pub available: [Places; 2],
    /// None lies at or past this.
    pub size: u32,
    /// No assignment ends below this.
    pub least: u32,
    /// One that ends by this is not worth improving.
    pub enough: u32,
    /// Real registers should keep their numbers.
    pub prefers_input_register: bool,
}

struct Assignment {
    /// By group: its first register.
    places: Vec<Option<u32>>,
    timeline: Timeline,
    /// The registers below this are free to use, since the wave gets them anyway.
    ceiling: u32,
    /// The groups that found no place.
    homeless: Vec<u32>,
    /// Those, and the ones that raised the ceiling.
    troublesome: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// Leaves registers idle between values.
    Sparse,
    /// Takes a register that was just in use, or is about to be, and so keeps the long gaps whole.
    Dense,
    /// Takes the lowest register, whatever the hints.
    Bare,
    /// Puts each group where the input numbered it.
    AsNumbered,
    Highest,
}

#[derive(Clone, Copy)]
enum Order {
    WidestFirst,
    TuplesFirst,
    /// As before, with the groups that did not fit moved to the front.
    Revised,
}

const ATTEMPTS: [(Style, Order); 7] = [
    (Style::Sparse, Order::WidestFirst),
    (Style::Dense, Order::Revised),
    (Style::AsNumbered, Order::Revised),
    (Style::Dense, Order::Revised),
    (Style::Dense, Order::Revised),
    (Style::Bare, Order::TuplesFirst),
    (Style::Bare, Order::Revised),
];

/// The first register of each group, if all find one.
pub(super) fn assign(problem: &Problem) -> Option<Vec<Option<u32>>> {
    let (program, all) = (problem.program, &problem.groups.all);
    let mut order: Vec<u32> = (0..all.len() as u32).collect();
    let is_numbered = order.iter().all(|&group| {
        program
            .attributes(all[group as usize].first)
            .input_register
            .is_some_and(|input_register| u32::from(input_register) < problem.size)
    });
    let mut urgency = vec![0u8; all.len()];
    let mut best: Option<Assignment> = None;
    for (style, sorting) in ATTEMPTS {
        if best.as_ref().is_some_and(|best| best.homeless.is_empty() && best.ceiling <= problem.enough) {
            break;
        }
        sort(&mut order, sorting, problem, &mut urgency);
        let Some(next) =
            (style != Style::AsNumbered || is_numbered).then(|| attempt(problem, &order, style)).flatten()
        else {
            continue;
        };
        next.troublesome
            .iter()
            .filter(|_| style != Style::AsNumbered)
            .for_each(|&group| urgency[group as usize] += 1);
        if best
            .as_ref()
            .is_none_or(|best| (next.homeless.len(), next.ceiling) < (best.homeless.len(), best.ceiling))
        {
            best = Some(next);
        }
    }
    best.filter(|best| best.homeless.is_empty()).map(|best| best.places)
}

/// Places as many groups as fit, those of the deepest loops first. The `immovable` ones stay out of the way, at the
/// top.
pub(super) fn sketch(problem: &Problem, immovable: &[bool], depths_of_webs: &[u32]) -> Vec<Option<u32>> {
    let all = &problem.groups.all;
    let mut depths = vec![0; all.len()];
    for (member, &depth) in problem.groups.members.iter().zip(depths_of_webs) {
        depths[member.group as usize] = depth.max(depths[member.group as usize]);
    }
    let mut order: Vec<u32> = (0..all.len() as u32).collect();
    sort(&mut order, Order::WidestFirst, problem, &mut []);
    order.sort_by_key(|&index| {
        (!all[index as usize].is_pinned, !immovable[index as usize], Reverse(depths[index as usize]))
    });
    let mut assignment = Assignment { ceiling: problem.size, ..Assignment::new(problem) };
    for index in order {
        assignment.add(problem, index, if immovable[index as usize] { Style::Highest } else { Style::Dense });
    }
    assignment.places
}

/// Groups that are otherwise alike go in the order of their starts, which is perfect for straight code.
fn sort(order: &mut [u32], sorting: Order, problem: &Problem, urgency: &mut [u8]) {
    let group = |index: u32| &problem.groups.all[index as usize];
    let widest = match sorting {
        Order::Revised => {
            return order.sort_by_key(|&index| (!group(index).is_pinned, Reverse(urgency[index as usize])));
        }
        Order::WidestFirst => u32::MAX,
        Order::TuplesFirst => 2,
    };
    urgency.fill(0);
    order.sort_by_cached_key(|&index| {
        let Group { is_pinned, width, start, .. } = *group(index);
        let is_confined = problem.size > Places::MOST / 8
            && problem.rules[index as usize].iter().any(|rule| rule.kind.stands_alone());
        (!is_pinned, !is_confined, Reverse(width.next_power_of_two().min(widest)), start)
    });
}

/// A sparse attempt gives up as soon as it needs more registers.
fn attempt(problem: &Problem, order: &[u32], style: Style) -> Option<Assignment> {
    let mut assignment = Assignment::new(problem);
    for &index in order {
        assignment.add(problem, index, style);
        if style == Style::Sparse && !assignment.troublesome.is_empty() {
            return None;
        }
    }
    Some(assignment)
}

impl Assignment {
    fn new(problem: &Problem) -> Assignment {
        Assignment {
            places: vec![None; problem.groups.all.len()],
            timeline: Timeline::new(problem.program.steps.len(), problem.size),
            ceiling: problem.least.next_multiple_of(STEP).min(problem.size),
            homeless: Vec::new(),
            troublesome: Vec::new(),
        }
    }

    fn add(&mut self, problem: &Problem, index: u32, style: Style) {
        let is_pinned = problem.groups.all[index as usize].is_pinned;
        let place = if is_pinned { self.keep(problem, index) } else { self.choose(problem, index, style) };
        self.places[index as usize] = place;
        let Some(place) = place else {
            self.homeless.push(index);
            return self.troublesome.push(index);
        };
        for span in &problem.groups.spans[index as usize] {
            self.timeline.take(place + span.offset..place + span.offset + span.count, span.steps());
        }
    }

    /// A group with a value from the entry may have been joined with registers past the limit.
    fn keep(&mut self, problem: &Problem, index: u32) -> Option<u32> {
        let Group { first, width, .. } = problem.groups.all[index as usize];
        if first + width <= problem.size {
            self.ceiling = self.ceiling.max(first + width);
        }
        (first + width <= problem.size || problem.program.attributes(first).is_fixed).then_some(first)
    }

    fn choose(&mut self, problem: &Problem, index: u32, style: Style) -> Option<u32> {
        let (group, rules) = (&problem.groups.all[index as usize], &problem.rules[index as usize]);
        let mut free = Places::congruent(group.remainder, group.modulus)
            & problem.available[usize::from(group.outlives_call)].starts_of(group.width);
        free = free & free_places(&self.timeline, problem.groups, index, 0) & ending_by(problem.size, group);
        free = self
            .with_others(rules)
            .filter(|(rule, _)| rule.kind.is_binding())
            .fold(free, |free, (rule, other)| free & rule.places(other));
        let input_register = problem
            .program
            .attributes(group.first)
            .input_register
            .map_or(0..0, |input_register| input_register.into()..u32::from(input_register) + 1);
        if style == Style::AsNumbered {
            free.prefer(Places::range(input_register.clone()));
        }
        if style == Style::Highest {
            return free.last();
        }
        let lowest = free.first()?;
        if lowest + group.width > self.ceiling {
            self.ceiling = lowest + group.width;
            self.troublesome.push(index);
        }
        if matches!(style, Style::Bare | Style::AsNumbered) {
            return Some(lowest);
        }
        free = free & ending_by(self.ceiling, group);
        self.grant(&mut free, rules, |kind| matches!(kind, Kind::OtherPort(_) | Kind::PairInOneBank));
        self.grant(&mut free, rules, |kind| kind == Kind::Same);
        if style == Style::Sparse && problem.prefers_input_register {
            free.prefer(Places::range(input_register));
        }
        self.prefer_bank(&mut free, rules);
        let with_margin = |margin| free_places(&self.timeline, problem.groups, index, margin);
        match style {
            Style::Sparse => free.prefer(with_margin(IDLE_STEPS)),
            _ => SNUG_STEPS.into_iter().for_each(|margin| free.prefer(!with_margin(margin))),
        }
        free.first()
    }

    /// The rules that can be evaluated by now, each with the number of its other register.
    fn with_others<'a>(&'a self, rules: &'a [Rule]) -> impl Iterator<Item = (&'a Rule, u32)> + Clone {
        rules.iter().filter_map(|rule| {
            let other = if rule.kind.stands_alone() { 0 } else { self.places[rule.other.group as usize]? };
            Some((rule, other + rule.other.offset))
        })
    }

    /// The hints of deeper loops go first.
    fn grant(&self, free: &mut Places, rules: &[Rule], is_required: impl Fn(Kind) -> bool) {
        let hints = self.with_others(rules).filter(|(rule, _)| is_required(rule.kind));
        let Some(deepest) = hints.clone().map(|(rule, _)| rule.depth).max() else { return };
        for depth in (0..=deepest).rev() {
            hints
                .clone()
                .filter(|(rule, _)| rule.depth == depth)
                .for_each(|(rule, other)| free.prefer(rule.places(other)));
        }
    }

    fn prefer_bank(&self, free: &mut Places, rules: &[Rule]) {
        let mut savings: [(u64, u32); 4] = std::array::from_fn(|bank| (0, bank as u32));
        for (rule, other) in self.with_others(rules).filter(|(rule, _)| matches!(rule.kind, Kind::Near(_))) {
            savings[(other as usize / 256).min(3)].0 += 1 << (4 * rule.depth);
        }
        savings.sort_by_key(|&(saving, _)| Reverse(saving));
        savings
            .into_iter()
            .take_while(|&(saving, _)| saving > 0)
            .for_each(|(_, bank)| free.prefer(rules::bank(bank)));
    }
}

fn ending_by(end: u32, group: &Group) -> Places {
    Places::range(0..(end + 1).saturating_sub(group.width))
}

/// Where a group meets nothing, even if each of its spans were `margin` steps longer at both ends.
fn free_places(timeline: &Timeline, groups: &Groups, index: u32, margin: u32) -> Places {
    groups.spans[index as usize].iter().fold(Places::ALL, |free, span| {
        let steps = span.steps().start.saturating_sub(margin)..span.steps().end + margin;
        free & (!timeline.taken(steps)).starts_of(span.count).lowered(span.offset)
    })
}
