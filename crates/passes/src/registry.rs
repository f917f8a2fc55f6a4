//! The pass registry: each pass with its name, its level and its properties.

use wavesmith_ir::Function;

use crate::cleanup::dead_code::{self, Dead};
use crate::cleanup::moves::{self, Sources};
use crate::cleanup::{code_fetch, matrix_reuse, unreachable};
use crate::loops::Effort;
use crate::pipeline::Work;
use crate::{loops, schedule};

/// In the order that the levels run them.
pub static PASSES: &[Pass] = &[
    Pass {
        name: "redundant-moves",
        summary: "Deletes moves whose destination already holds the value",
        level: Some(2),
        properties: Properties::REWRITES,
        run: Run::Raised(moves::remove_redundant),
    },
    Pass {
        name: "copy-propagation",
        summary: "Lets the readers of a copy read its source, where the move can then go",
        level: Some(3),
        properties: Properties::REWRITES,
        run: Run::Raised(|work| moves::propagate(work, Sources::SameFile, false)),
    },
    Pass {
        name: "peephole",
        summary: "Lets vector instructions read an SGPR in place of a copy of it, where the move can then go",
        level: None,
        properties: Properties::REWRITES,
        run: Run::Raised(|work| moves::propagate(work, Sources::Scalars, false)),
    },
    Pass {
        name: "dead-code",
        summary: "Deletes pure instructions whose results are overwritten unread",
        level: Some(2),
        properties: Properties::REWRITES,
        run: Run::Raised(|work| dead_code::remove(work, Dead::Overwritten)),
    },
    Pass {
        name: "unused-results",
        summary: "Also deletes those whose results reach the end of the wave unread",
        level: None,
        properties: Properties::REWRITES,
        run: Run::Raised(|work| dead_code::remove(work, Dead::Unused)),
    },
    Pass {
        name: "schedule",
        summary: "Reorders each block to hide latency and fill the matrix unit's shadow",
        level: Some(2),
        properties: Properties::REORDERS,
        run: Run::Raised(|work| {
            schedule::schedule(work);
            loops::improve(work, Effort::ReorderAfterFixes);
        }),
    },
    Pass {
        name: "rename",
        summary: "Schedules a loop that mostly stalls again, with its temporaries in long-free registers",
        level: Some(2),
        properties: Properties::REWRITES.union(Properties::RENAMES_BY_DEFAULT),
        run: Run::Raised(|work| loops::improve(work, Effort::RenameStalled)),
    },
    Pass {
        name: "search",
        summary: "Searches the renamings, rotations, pairings and schedules of loops and long blocks",
        level: Some(3),
        properties: Properties::REWRITES.union(Properties::SEARCHES_LOOPS),
        run: Run::Raised(loops::search),
    },
    Pass {
        name: "unreachable-blocks",
        summary: "Deletes code that no path reaches",
        level: None,
        properties: Properties::REWRITES.union(Properties::DELETES_UNREACHABLE_CODE),
        run: Run::Finished(unreachable::remove),
    },
    Pass {
        name: "matrix-reuse",
        summary: "Sets the reuse flags of matrix instructions that share a matrix with the next",
        level: None,
        properties: Properties::REWRITES,
        run: Run::Finished(matrix_reuse::set_flags),
    },
    Pass {
        name: "entry-prologue",
        summary: "Adds the prefetch that keeps a gfx1250 kernel's first access out of a clause",
        level: None,
        properties: Properties::REWRITES,
        run: Run::Finished(code_fetch::add_prologue),
    },
    Pass {
        name: "instruction-prefetch",
        summary: "Prefetches the code beyond the first 32,640 bytes",
        level: None,
        properties: Properties::REWRITES,
        run: Run::Finished(code_fetch::add_prefetches),
    },
    Pass {
        name: "code-size",
        summary: "Sets .amdhsa_inst_pref_size from the size of the code",
        level: None,
        properties: Properties::empty(),
        run: Run::Finished(code_fetch::declare_code_size),
    },
];

#[derive(Debug)]
pub struct Pass {
    pub name: &'static str,
    pub summary: &'static str,
    /// The lowest `-O` level that runs it; `None` if it runs only on request.
    pub level: Option<u8>,
    pub properties: Properties,
    pub(crate) run: Run,
}

bitflags::bitflags! {
    /// What a pass does, as far as the driver must know. The driver never tests for a name.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Properties: u8 {
        /// It changes instructions, not just their order.
        const REWRITES = 1 << 0;
        /// It is the scheduler. Without it, register allocation keeps the order too.
        const REORDERS = 1 << 1;
        /// It renames registers at the default level, so it is skipped where that would lose their `.set` names.
        const RENAMES_BY_DEFAULT = 1 << 2;
        /// It may pipeline loops, which gives the results that are hardest to prove.
        const SEARCHES_LOOPS = 1 << 3;
        const DELETES_UNREACHABLE_CODE = 1 << 4;
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Run {
    /// Between raise and finalize.
    Raised(fn(&mut Work)),
    /// After finalize, for passes that need the final neighbours or byte positions.
    Finished(fn(Function) -> Function),
}

impl Pass {
    pub fn has(&self, properties: Properties) -> bool {
        self.properties.contains(properties)
    }

    pub fn named(name: &str) -> Option<&'static Pass> {
        PASSES.iter().find(|pass| pass.name == name)
    }

    pub fn of_level(level: u8) -> Vec<&'static Pass> {
        PASSES.iter().filter(|pass| pass.level.is_some_and(|lowest| lowest <= level)).collect()
    }
}
