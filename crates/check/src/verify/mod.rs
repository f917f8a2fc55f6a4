//! Translation validation: on every path, two functions have the same effects, with the same values, in an
//! equivalent order (Pnueli, Siegel and Singerman, "Translation Validation", TACAS 1998). `docs/verify.md` gives the
//! method and its limits.
//!
//! A step may use a heuristic, whose result a later step checks, so a wrong choice can only fail the proof:
//! 1. `product` aligns the control-flow graphs and divides them into corresponding segments.
//! 2. `pairing` matches the effects of each segment, and `order` checks their order.
//! 3. `values` proves that paired effects have equal operands.
//! 4. `completion` proves that the second function waits wherever the waits of the first order memory.
//! 5. `exceptions` and `calls` check what code outside the function may observe or leave in flight.

pub(crate) mod address_taint;
mod addresses;
mod boundary;
mod calls;
mod completion;
mod data;
mod difference;
mod effect;
mod exceptions;
mod function_view;
mod module;
mod operation;
mod order;
mod pairing;
mod partitioned_flow;
mod product;
mod reuse;
mod storage;
mod values;

use wavesmith_ir::{MemoryOrder, Symbols};
use wavesmith_isa::Target;

pub(crate) use addresses::AddressAnalysis;
pub use boundary::{compare_unknown_entries, find_unreachable_blocks};
pub use difference::{Difference, Positions, Verdict};
pub use module::{ModuleProof, ModuleProofOptions, find_new_hazard, verify_modules};

use crate::Prepared;
use difference::one_sided;
use function_view::FunctionView;
use pairing::{Pairing, TieBreak};
use product::Product;
use storage::Storage;
use values::{Graphs, ProofScope};

/// The index of the first function in every pair.
const BEFORE: usize = 0;
const AFTER: usize = 1;
const BOTH: [usize; 2] = [BEFORE, AFTER];

#[derive(Clone, Copy, Debug, Default)]
pub struct ProofOptions<'a> {
    /// The waits of the first function are only conservative, so they order no memory.
    pub relax_waits: bool,
    /// The second function may widen a store that is not to LDS from the compute unit to the shader engine.
    pub widen_stores: bool,
    /// The symbols of each function's module, if they come from two.
    pub symbols: Option<[&'a Symbols; 2]>,
}

/// Proves that `after` refines `before`. Hazards are left to the checker: both functions are interpreted as if every
/// register dependence were waited for.
pub fn verify_function(
    before: &Prepared,
    after: &Prepared,
    options: &ProofOptions,
) -> Result<(), Difference> {
    let pair = [before, after];
    if before.function.target != after.function.target {
        return Err(Difference::mismatch(
            [None; 2],
            describe_target_mismatch(before.function.target, after.function.target),
        ));
    }
    if let Some((_, reason)) = pair.iter().find_map(|prepared| prepared.function.opaque.as_ref()) {
        return Err(Difference::inconclusive([None; 2], reason));
    }
    let storage = Storage::new(pair);
    let may_add_reuse = reuse::iter_flagged(&before.code).next().is_none();
    let relax_waits = options.relax_waits && !before.hidden_state.requires_written_waits();
    let options = &ProofOptions { relax_waits, ..*options };
    let stated_order = (!relax_waits).then(|| MemoryOrder::new(before.function, &before.flow));
    let memory_orders = [stated_order.unwrap_or_default(), MemoryOrder::default()];
    let sides = BOTH.map(|side| {
        let symbols = options.symbols.map(|symbols| symbols[side]);
        let is_order_sensitive = before.hidden_state.is_order_sensitive;
        FunctionView::new(
            pair[side],
            &storage,
            symbols,
            may_add_reuse,
            &memory_orders[side],
            is_order_sensitive,
        )
    });
    prove_views(&sides, options).or_else(|difference| {
        let is_inconclusive = difference.verdict == Verdict::Inconclusive;
        if is_inconclusive && operation::are_functions_identical(&sides, options) {
            Ok(())
        } else {
            Err(difference)
        }
    })
}

fn describe_target_mismatch(expected: Target, found: Target) -> String {
    let [expected, found] = [expected, found].map(|target| {
        format!(
            "`{}` (wave{}, CU mode: {}, cu-stores: {:?})",
            target.id(),
            target.wave.lanes(),
            target.cu_mode,
            target.cu_stores
        )
    });
    format!("target mismatch: expected {expected}, found {found}")
}

fn prove_views(sides: &[FunctionView; 2], options: &ProofOptions) -> Result<(), Difference> {
    for side in BOTH {
        if let Some((position, reason)) = sides[side].unsupported {
            return Err(Difference::inconclusive(one_sided(side, Some(position)), reason));
        }
    }
    let mut flipped_branch = None;
    let proof = Product::new(sides, &mut flipped_branch).and_then(|product| prove_product(&product, options));
    // What follows a branch with the wrong sense is paired wrongly, so the branch is the better answer.
    proof.map_err(|difference| match flipped_branch {
        Some(positions) => Difference::mismatch(positions, "the branch is taken on the opposite condition"),
        None => difference,
    })
}

fn prove_product(product: &Product, options: &ProofOptions) -> Result<(), Difference> {
    if operation::are_segments_identical(product, options) {
        completion::prove(product, &Pairing::in_order(product), options)?;
    } else {
        prove_values(product, options)?;
        exceptions::check_raising_operations(product)?;
    }
    calls::check_waits_after_calls(product)
}

fn prove_values(product: &Product, options: &ProofOptions) -> Result<(), Difference> {
    let prove_in_scope =
        |scope| Graphs::new(product, scope).map(|graphs| prove_graphs(product, &graphs, options));
    prove_in_scope(ProofScope::Quick)
        .or_else(|| prove_in_scope(ProofScope::Segment).filter(Result::is_ok))
        .or_else(|| prove_in_scope(ProofScope::Function))
        .unwrap_or_else(|| {
            Err(Difference::inconclusive(
                [None; 2],
                "the value graphs exceed the limit on nodes or phi arguments",
            ))
        })
}

fn prove_graphs(product: &Product, graphs: &Graphs, options: &ProofOptions) -> Result<(), Difference> {
    let attempt = |pairing: &Pairing| {
        order::check_order(product, pairing)?;
        values::prove(product, graphs, pairing, options)?;
        completion::prove(product, pairing, options)
    };
    let tie_break = if options.symbols.is_none() { TieBreak::ByStatement } else { TieBreak::ByRegisters };
    let Err(difference) = attempt(&Pairing::match_effects(product, graphs, tie_break)?) else {
        return Ok(());
    };
    let Ok(mut pairing) = Pairing::match_effects(product, graphs, TieBreak::InOrder) else {
        return Err(difference);
    };
    if attempt(&pairing).is_ok() {
        return Ok(());
    }
    let suggested = values::suggest_pairs(product, graphs, &pairing, options);
    suggested.iter().for_each(|&pair| pairing.exchange(product, pair));
    if !suggested.is_empty() && attempt(&pairing).is_ok() { Ok(()) } else { Err(difference) }
}
