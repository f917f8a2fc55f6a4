//! What `opt` disables, in order, when the validation of a function fails.

use wavesmith_ir::Function;
use wavesmith_passes::{Options, Properties};

use super::allocation;

struct Fallback {
    description: &'static str,
    /// Restricts the options, or the function that was allocated. Returns whether anything changed.
    apply: fn(&mut Options, Option<&mut Function>) -> bool,
}

const FALLBACKS: &[Fallback] = &[
    Fallback {
        description: "software pipelining disabled",
        apply: |options, _| {
            options.passes.iter().any(|pass| pass.has(Properties::SEARCHES_LOOPS))
                && !std::mem::replace(&mut options.disables_pipelining, true)
        },
    },
    Fallback {
        description: "loop search disabled",
        apply: |options, _| remove_passes(options, Properties::SEARCHES_LOOPS),
    },
    Fallback {
        description: "rewriting passes disabled",
        apply: |options, _| remove_passes(options, Properties::REWRITES),
    },
    // Allocation cannot be skipped, so its last fallback keeps the order and every wait.
    Fallback {
        description: "scheduling disabled",
        apply: |_, allocated| allocated.is_some_and(allocation::pin_blocks),
    },
];

/// Applies the first fallback that changes anything, and returns its description.
pub(super) fn apply_next(
    options: &mut Options,
    mut allocated: Option<&mut Function>,
) -> Option<&'static str> {
    let applied = FALLBACKS.iter().find(|fallback| (fallback.apply)(options, allocated.as_deref_mut()));
    applied.map(|fallback| fallback.description)
}

fn remove_passes(options: &mut Options, properties: Properties) -> bool {
    options.passes.extract_if(.., |pass| pass.has(properties)).count() > 0
}

#[cfg(test)]
mod tests {
    use wavesmith_passes::{Options, Pass};

    #[test]
    fn the_fallbacks_end_with_the_scheduler_alone() {
        let mut options = Options { passes: Pass::of_level(3), ..Options::default() };
        let descriptions = Vec::from_iter(std::iter::from_fn(|| super::apply_next(&mut options, None)));
        assert_eq!(
            descriptions,
            ["software pipelining disabled", "loop search disabled", "rewriting passes disabled"]
        );
        assert_eq!(Vec::from_iter(options.passes.iter().map(|pass| pass.name)), ["schedule"]);
    }
}
