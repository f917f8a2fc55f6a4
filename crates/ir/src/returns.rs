//! Which calls a subroutine's return may belong to, so that no state flows from one subroutine to another's callers.

use std::collections::BTreeMap;

use wavesmith_isa::Operand;

use crate::{BlockId, Exit, Flow, Function};

/// How many times over the search may walk the function.
const MOST_WALKS: usize = 64;

/// For each computed jump in a subroutine: the sites after that subroutine's calls, and after the calls further out
/// that left their address in the jump's register. Any other jump may go to any site. `flow` has no such edges yet.
pub(crate) fn sites_of_each_jump(
    function: &Function,
    flow: &Flow,
    return_sites: &[BlockId],
) -> BTreeMap<BlockId, Vec<BlockId>> {
    let mut calls: BTreeMap<BlockId, Vec<(BlockId, Option<Operand>)>> = BTreeMap::new();
    for &site in return_sites {
        let call = BlockId(site.0 - 1);
        for &subroutine in flow.successors(call) {
            calls.entry(subroutine).or_default().push((site, function.link_register(call)));
        }
    }
    let mut sites: BTreeMap<BlockId, Vec<BlockId>> = BTreeMap::new();
    let mut budget = MOST_WALKS * function.blocks.len();
    // By block and by whether a further call lies between: the last subroutine that reached it so.
    let mut reached_by = vec![[None; 2]; if calls.is_empty() { 0 } else { function.blocks.len() }];
    for (&subroutine, calls) in &calls {
        let mut work = vec![(subroutine, false)];
        while let Some((block, is_nested)) = work.pop() {
            let Some(reached_by) = reached_by.get_mut(block.index()) else { continue };
            if reached_by[usize::from(is_nested)].replace(subroutine) == Some(subroutine) {
                continue;
            }
            let (exit, successors) = (flow.exit(block), flow.successors(block));
            let Some(left) = budget.checked_sub(1) else { return BTreeMap::new() };
            budget = left;
            work.extend(successors.iter().map(|&next| (next, is_nested || exit == Exit::LocalCall)));
            match exit {
                Exit::LocalCall => work.push((BlockId(block.0 + 1), is_nested)),
                Exit::Indirect => {
                    let own = calls
                        .iter()
                        .filter(|&&(_, link)| !is_nested || link == function.link_register(block));
                    sites.entry(block).or_default().extend(own.map(|&(site, _)| site));
                }
                _ => {}
            }
        }
    }
    for sites in sites.values_mut() {
        sites.sort_unstable();
        sites.dedup();
    }
    sites
}
