//! What a dispatch requires of a kernel: an aligned entry, and registers for one whole workgroup.

use rustc_hash::FxHashMap;
use wavesmith_ir::{BlockId, Diagnostic, FunctionKind, Kernel, Module, SourceId};

const KERNEL_ALIGNMENT: &str = "kernel-alignment";
const LAUNCH_BOUNDS: &str = "launch-bounds";

/// The rules that [`check_launches`] may report.
pub const LAUNCH_RULES: [&str; 2] = [KERNEL_ALIGNMENT, LAUNCH_BOUNDS];

/// The findings, each with the index of its function, in that order.
pub fn check_launches(module: &Module) -> Vec<(usize, Diagnostic)> {
    let workgroup_sizes: FxHashMap<&str, u32> = module.iter_workgroup_sizes().collect();
    let mut findings = Vec::new();
    for (index, function) in module.functions.iter().enumerate() {
        let source = function.block(BlockId::ENTRY).source;
        let Some(source) = source.filter(|_| function.kind == FunctionKind::Kernel) else { continue };
        let (name, target) = (&function.name, function.target);
        if !get_start_offset(module, index).is_multiple_of(Kernel::ENTRY_ALIGNMENT) {
            let error = Diagnostic::error(
                source,
                format!("the entry of kernel `{name}` is not at a multiple of 256 bytes"),
            );
            findings.push((
                index,
                error.with_rule(KERNEL_ALIGNMENT).with_help("add `.p2align 8` before its label"),
            ));
        }
        let Some((resources, &threads)) = function.resources.zip(workgroup_sizes.get(&**name)) else {
            continue;
        };
        let (declared, limit) =
            (resources.next_free_vgpr, target.register_file().budget(target.waves_to_launch(threads)));
        if declared > limit {
            let message = format!(
                "kernel `{name}` declares {declared} VGPRs, but a workgroup of {threads} threads allows {limit}"
            );
            let help = format!(
                "pass `--max-vgprs {limit}` to `opt`, or state a smaller workgroup size in the metadata"
            );
            findings
                .push((index, Diagnostic::warning(source, message).with_rule(LAUNCH_BOUNDS).with_help(help)));
        }
    }
    findings
}

/// The offset in its section at which the function `index` was read.
pub(crate) fn get_start_offset(module: &Module, index: usize) -> u32 {
    module.source.statement(SourceId(module.source.functions[index].statements.start)).offset
}
