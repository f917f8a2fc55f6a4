//! Each of StinkyTofu's passes, with Wavesmith's name for it and the action that implements it.

use anyhow::anyhow;
use wavesmith_isa::{Counter, Counters};
use wavesmith_passes::{Pass, SyncKinds};

pub(crate) struct Entry {
    /// Without `Pass`; empty for a pass that StinkyTofu lacks.
    stinkytofu_names: &'static [&'static str],
    pub(crate) name: &'static str,
    pub(crate) action: Action,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    /// The pass of `opt` that has the entry's name.
    Pipeline,
    /// An analysis that every pass computes itself, so requesting it has no effect.
    Implicit,
    ShowImplicitOperands,
    Insert(SyncKinds),
    Remove(SyncKinds),
    RemoveWaits,
    RemoveInstructions,
    RemoveUnreachable,
    InsertExpertWaits,
    RemoveExpertWaits,
    FoldBanks,
    RebuildBanks,
    PropagateCopies,
    FoldConstants,
    MergeBarriers,
    ClusterBarriers,
    Verify,
    CheckTokens,
    CheckSpacing,
    LoopRemarks,
    CodeSize,
    Dump,
}

const fn create_entry(
    stinkytofu_names: &'static [&'static str],
    name: &'static str,
    action: Action,
) -> Entry {
    Entry { stinkytofu_names, name, action }
}

static CATALOG: &[Entry] = {
    use Action::*;
    &[
        create_entry(&["StinkyDAGScheduler"], "schedule", Pipeline),
        create_entry(&["DeadCodeElimination"], "dead-code", Pipeline),
        create_entry(&[], "unused-results", Pipeline),
        create_entry(&["RedundantMovElimination"], "redundant-moves", Pipeline),
        create_entry(&["AsmMovePropagation"], "copy-propagation", PropagateCopies),
        create_entry(&["PeepholeOptimization"], "peephole", FoldConstants),
        create_entry(&["StinkyUnreachableBlockElim"], "unreachable-blocks", RemoveUnreachable),
        create_entry(&["SetMatrixReuse"], "matrix-reuse", Pipeline),
        create_entry(&["InsertInitialUnclausedVmem"], "entry-prologue", Pipeline),
        create_entry(
            &[
                "SwInstructionPrefetchRelStatic",
                "SwInstructionPrefetchRelDynamic",
                "SwInstructionPrefetchAbsStatic",
                "SwInstructionPrefetchAbsDynamic",
                "SwPrefetchInsertion",
            ],
            "instruction-prefetch",
            Pipeline,
        ),
        create_entry(&["AccumulateInstructionSize", "AccumulateInstructionSizeDebug"], "code-size", CodeSize),
        create_entry(&["StinkyMergeBarrier"], "merge-barriers", MergeBarriers),
        create_entry(&["InsertClusterBarrier"], "cluster-barriers", ClusterBarriers),
        create_entry(
            &["StinkyWaitCntInsertion"],
            "insert-waits",
            Insert(SyncKinds::waits(Counters::COMPLETIONS)),
        ),
        create_entry(&["StinkyRemoveWaitCnt"], "remove-waits", RemoveWaits),
        create_entry(
            &["Gfx1250Hazard", "Gfx1250XnackHazard"],
            "insert-replay-waits",
            Insert(SyncKinds::waits(Counters::of(Counter::X))),
        ),
        create_entry(&["InsertWaitAlu"], "insert-expert-waits", InsertExpertWaits),
        create_entry(&["RemoveWaitAlu"], "remove-expert-waits", RemoveExpertWaits),
        create_entry(&["InsertCoexecHazard"], "insert-nops", Insert(SyncKinds::NOPS)),
        create_entry(&["StinkyRemoveNop"], "remove-nops", Remove(SyncKinds::NOPS)),
        create_entry(&["InsertDelayAlu"], "insert-delays", Insert(SyncKinds::DELAYS)),
        create_entry(&["RemoveDelayAlu"], "remove-delays", Remove(SyncKinds::DELAYS)),
        create_entry(&[], "insert-clauses", Insert(SyncKinds::CLAUSES)),
        create_entry(&[], "remove-clauses", Remove(SyncKinds::CLAUSES)),
        create_entry(&["InsertVgprMsb"], "insert-bank-switches", RebuildBanks),
        create_entry(&["RaiseVgprMsb"], "remove-bank-switches", FoldBanks),
        create_entry(&["RemoveInstruction"], "remove-instructions", RemoveInstructions),
        create_entry(&["StinkyIRVerifier"], "check-encodings", Verify),
        create_entry(&["MemTokenConsistencyCheck"], "check-tokens", CheckTokens),
        create_entry(&["HazardGapAnalysis"], "check-spacing", CheckSpacing),
        create_entry(&["LoopRegionRemark"], "loop-remarks", LoopRemarks),
        create_entry(&["DumpStinkyModule", "DumpStinkyFunction", "DumpMemTokenIRStructure"], "dump", Dump),
        create_entry(&["StinkyBuildImplicitDependency"], "implicit-operands", ShowImplicitOperands),
        create_entry(
            &["CFGBuilder", "LongBranchLowering", "FlattenCFG", "FlattenCallees"],
            "control-flow",
            Implicit,
        ),
        create_entry(
            &["BuildUseDefChain", "RemoveDefUseAnalysis", "TieExecMaskedWrites", "LiftAsmRegistersToSSA"],
            "liveness",
            Implicit,
        ),
    ]
};

pub(crate) fn find_entry(name: &str) -> anyhow::Result<&'static Entry> {
    CATALOG.iter().find(|entry| entry.is_named(name)).ok_or_else(|| match name {
        "RegisterAllocationPass" => {
            anyhow!("`{name}` is not a standalone pass in Wavesmith: use `wavesmith opt --max-vgprs N`")
        }
        _ => anyhow!("unknown pass `{name}`; --list-passes shows those that Wavesmith has"),
    })
}

/// StinkyTofu's names for the passes of `opt`.
pub fn iter_aliases(pass: &Pass) -> impl Iterator<Item = String> {
    CATALOG.iter().filter(|entry| entry.name == pass.name).flat_map(Entry::iter_stinkytofu_names)
}

pub(crate) fn format_list() -> String {
    let lines = CATALOG.iter().flat_map(|entry| {
        let names = entry.iter_stinkytofu_names().chain(entry.stinkytofu_names.is_empty().then(String::new));
        names.map(|name| format!("  {name:<40} {}\n", entry.name))
    });
    format!("Available passes, each by either name:\n{}", lines.collect::<String>())
}

impl Entry {
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name == name || self.stinkytofu_names.contains(&name.strip_suffix("Pass").unwrap_or(name))
    }

    fn iter_stinkytofu_names(&self) -> impl Iterator<Item = String> {
        self.stinkytofu_names.iter().map(|name| format!("{name}Pass"))
    }
}

impl Action {
    pub(crate) fn accepts_argument(self, argument: &str) -> bool {
        match self {
            Action::RemoveInstructions => true,
            Action::RemoveWaits => ["keepTensor", "removeXcnt", "removeKmcnt"].contains(&argument),
            Action::Dump => argument == "stdout",
            _ => false,
        }
    }
}
