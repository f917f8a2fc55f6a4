//! The `#rocdl.target` attribute of a `gpu.module`, and the `rocdl` attributes of a kernel.

use crate::command::{create_directory_with, run};

const WAVE64: &str = r#"#rocdl.target<O = 3, chip = "gfx1201", features = "+wavefrontsize64,+cumode", abi = "500", flags = {daz}>"#;
const GFX942: &str = r#"#rocdl.target<chip = "gfx942", features = "-xnack">"#;

fn create_module(name: &str, targets: &str) -> String {
    format!("gpu.module @{name} [{targets}] {{\n  gpu.func @{name}() kernel {{ gpu.return }}\n}}\n")
}

fn compile(text: &str, options: &str) -> (i32, String) {
    run(&create_directory_with(&[("k.mlir", text)]), &format!("opt -q k.mlir{options}"))
}

#[test]
fn features_and_the_abi_version_apply() {
    let aliased = format!("#target = {WAVE64}\n{}", create_module("k", "#target"));
    let both = create_module("k", &format!("{GFX942}, {WAVE64}"));
    let in_dictionary =
        create_module("k", WAVE64).replacen('[', "attributes {targets = [", 1).replacen("] {", "]} {", 1);
    for (text, options) in
        [(&in_dictionary, ""), (&create_module("k", WAVE64), ""), (&aliased, ""), (&both, " --arch gfx1201")]
    {
        let (status, output) = compile(text, options);
        for line in ["wavefront_size32 0", "workgroup_processor_mode 0", "code_object_version 5"] {
            assert!(status == 0 && output.contains(&format!(".amdhsa_{line}\n")), "{line}: {output}");
        }
    }
    assert!(compile(&both, " --arch gfx942").1.contains("amdgcn-amd-amdhsa--gfx942:xnack-"));
}

#[test]
fn a_second_or_unsupported_target_is_an_error() {
    for (text, expected) in [
        (create_module("k", &format!("{GFX942}, {WAVE64}")), "1:69: error: expected one target, found 2"),
        (create_module("a", GFX942) + &create_module("b", WAVE64), "4:15: error: this target differs"),
        (
            create_module("k", &WAVE64.replace("500", "400")),
            "expected the ABI version 500 or 600, found `400`",
        ),
        (create_module("k", &GFX942.replace("xnack", "magic")), "1:58: error: unknown feature `magic`"),
        (
            create_module("k", &GFX942.replace("features", "triple")),
            "expected the triple `amdgcn-amd-amdhsa`",
        ),
    ] {
        let (status, output) = compile(&text, "");
        assert!(status == 1 && output.contains(expected), "{output}");
    }
}

#[test]
fn rocdl_attributes_set_the_workgroup_size() {
    for (attribute, expected) in [
        ("rocdl.flat_work_group_size = \"1,1024\"", ".max_flat_workgroup_size: 1024"),
        ("rocdl.reqd_work_group_size = array<i32: 128, 4, 1>", ".reqd_workgroup_size: [128, 4, 1]"),
        ("rocdl.uniform_work_group_size = false", "error: workgroups of unequal sizes"),
    ] {
        let text = format!("func.func @k() attributes {{rocdl.kernel, {attribute}}} {{ return }}");
        let (_, output) = compile(&text, " --arch gfx942");
        assert!(output.contains(expected), "{output}");
    }
}
