//! A missing wait, and its message.

use wavesmith_isa::{Unit, Wait};

use super::scoreboard::PendingEvent;
use crate::Prepared;
use crate::hazards::rule::{self, Rule};
use crate::hazards::{Finding, Fix};

#[derive(Clone, Copy)]
pub(super) struct Violation {
    pub(super) rule: Rule,
    pub(super) position: usize,
    pub(super) producer: Option<usize>,
    pub(super) register: Option<Unit>,
    pub(super) wait: Wait,
}

impl Violation {
    pub(super) fn without_producer(rule: Rule, position: usize, wait: Wait) -> Violation {
        Violation { rule, position, producer: None, register: None, wait }
    }

    /// Requires the wait that retires all of `pending_events`, and names the producer that needs the strictest
    /// count.
    pub(super) fn from_pending(
        rule: Rule,
        position: usize,
        pending_events: impl Iterator<Item = PendingEvent> + Clone,
    ) -> Option<Violation> {
        let strictest = pending_events.clone().min_by_key(|pending| pending.count)?;
        let wait = pending_events.fold(Wait::NONE, |wait, pending| wait.and(pending.counter, pending.count));
        let register = super::ordering::get_key_register(strictest.key);
        Some(Violation { rule, position, producer: Some(strictest.producer), register, wait })
    }

    pub(super) fn key(&self) -> (usize, &'static str) {
        (self.position, self.rule.name)
    }

    pub(super) fn to_finding(self, prepared: &Prepared) -> Finding {
        let fix = match self.rule {
            rule::EXPERT_CALL => Fix::Manual("set the scheduling mode to 0 first"),
            _ => Fix::Wait(self.wait),
        };
        self.rule
            .create_finding(self.position, self.format_message(prepared), fix)
            .with_cause(self.producer, self.register)
    }

    fn format_message(&self, prepared: &Prepared) -> String {
        let name = prepared.code[self.position].opcode.name();
        let producer = self.producer.map_or("", |producer| prepared.code[producer].opcode.name());
        if let Some(register) = self.register {
            let reads = |position: usize| {
                let mut accesses = prepared.accesses[position].iter();
                !accesses.any(|access| access.mode.writes() && access.units.overlaps(register.alone()))
            };
            let verb = if reads(self.position) { "reads" } else { "writes" };
            let producer_verb = if self.producer.is_some_and(reads) { "reading" } else { "writing" };
            return match self.rule {
                rule::XCNT_SOURCE => {
                    format!("{name} overwrites {register}, which {producer} needs again if it is replayed")
                }
                rule::UNPROVEN_WAIT => format!(
                    "{name} {verb} {register}, and only an undocumented order says that {producer} has finished {producer_verb} it"
                ),
                rule::MISSING_WAIT => {
                    format!("{name} {verb} {register} while {producer} may still be {producer_verb} it")
                }
                _ => format!(
                    "{name} {verb} {register} in expert mode while {producer} may still be {producer_verb} it"
                ),
            };
        }
        match self.rule {
            rule::EXPERT_CALL => {
                "the target of the call or return does not expect expert scheduling mode".to_owned()
            }
            rule::XCNT_PREFETCH => format!("{name} starts while a vector access could still be replayed"),
            rule::XCNT_ATOMIC => format!("{name} could be repeated if {producer} is replayed"),
            rule::SYSTEM_STORE => format!("{name} has system scope, and {producer} may still be in flight"),
            rule::LDS_BARRIER | rule::COPY_BARRIER => {
                format!("{producer} reaches this barrier with nothing waiting for it")
            }
            rule::COPY_ACCESS => format!(
                "{name} may access memory that {producer} is still copying, and nothing waits for that"
            ),
            rule::TOKEN_WAIT => {
                format!("{name} shares a memory token with {producer}, which may still be in flight")
            }
            rule::WRITE_BACK => {
                format!("{name} starts before {producer} and the accesses before it are complete")
            }
            rule::INVALIDATE => format!("{name} starts before {producer} is complete"),
            rule::CALLEE_RETURN => format!("the function returns while {producer} may still be in flight"),
            _ => format!("{name} starts while {producer} may still be in flight"),
        }
    }
}
