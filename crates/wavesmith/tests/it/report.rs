//! The report's figures, and the `report` command.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};
use wavesmith::report::{self, Cause, Report};
use wavesmith::{Module, ReadOptions};

const LOOP: &str = "\
.amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"
.text
tile:
    s_mov_b32 s0, 8
.Lnext:
    ds_read_b64 v[2:3], v0
    s_waitcnt lgkmcnt(0)
    v_mfma_f32_32x32x8_f16 a[0:15], v[2:3], v[2:3], a[0:15]
    global_load_dword v4, v0, s[2:3]
    s_nop 2
    s_waitcnt vmcnt(0)
    v_add_f32 v5, v4, v5 ; </script><!-- & <img src=x>
    s_add_i32 s0, s0, -1
    s_cmp_eq_u32 s0, 0
    s_cbranch_scc0 .Lnext
    s_endpgm
.rodata
.amdhsa_kernel tile
    .amdhsa_next_free_vgpr 88
    .amdhsa_accum_offset 72
    .amdhsa_next_free_sgpr 4
    .amdhsa_group_segment_fixed_size 1024
    .amdhsa_private_segment_fixed_size 16
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - { .name: tile, .symbol: tile.kd, .max_flat_workgroup_size: 256, .kernarg_segment_size: 0,
      .kernarg_segment_align: 4, .group_segment_fixed_size: 1024, .private_segment_fixed_size: 16,
      .wavefront_size: 64, .sgpr_count: 10, .vgpr_count: 88 }
.end_amdgpu_metadata
";

#[test]
fn a_stall_names_its_line_its_cause_and_its_producer() {
    let report = Report::of(&read(LOOP), |_| true);
    let [main] = &report.functions[0].loops[..] else { panic!("{report}") };
    assert_eq!(
        (main.label.as_deref(), main.line, main.last_line, main.instructions),
        (Some(".Lnext"), 6, 15, 7)
    );
    let stall = |cause| main.stalls.iter().find(|stall| stall.cause == cause).unwrap();
    let blamed = |cause| {
        (
            stall(cause).place.line,
            stall(cause).waits_for.as_deref(),
            stall(cause).producer.as_ref().map(|place| place.line),
        )
    };
    assert_eq!(main.stalls[0].cause, Cause::Memory);
    assert_eq!(blamed(Cause::Memory), (11, Some("vmcnt"), Some(9)));
    assert_eq!(blamed(Cause::Lds), (7, Some("lgkmcnt"), Some(6)));
    assert_eq!((blamed(Cause::Padding), stall(Cause::Padding).modelled_cycles), ((10, None, None), 3));
    assert_eq!(main.floor, main.matrix_cycles.max(7));
}

#[test]
fn work_and_stalls_add_up_to_the_cycles_that_opt_reports() {
    let mut module = read(include_str!("../../../../examples/gemm.s"));
    let summary = wavesmith::optimize(&mut module, &wavesmith::OptimizeOptions::level(2)).unwrap().summary;
    let report = Report::of(&module, |_| true);
    let function = &report.functions[0];
    assert_eq!(function.loops[0].modelled_cycles as usize, summary.loop_cycles.unwrap().after);
    for region in function.loops.iter().chain(&function.single_pass) {
        assert_eq!(region.instructions + region.lost_cycles.values().sum::<u32>(), region.modelled_cycles);
    }
}

#[test]
fn gfx1250_has_the_limits_on_issue_that_amd_tunes_with() {
    let lost_to_limits = |code: &str| {
        let text = format!(".amdgcn_target \"amdgcn-amd-amdhsa--gfx1250\"\n{code}\ns_endpgm\n");
        let report = Report::of(&read(&text), |_| true);
        report.functions[0].single_pass.as_ref().unwrap().lost_cycles.get(&Cause::Issue).copied().unwrap_or(0)
    };
    let beside_wmma = |other: &str| {
        lost_to_limits(&format!("v_wmma_f32_16x16x32_f16 v[16:23], v[0:7], v[8:15], 0\n{}", other.repeat(7)))
    };
    // Cycles 1, 4 and 5 of the eight are closed to vector instructions.
    assert_eq!((beside_wmma("v_mov_b32 v40, 0\n"), beside_wmma("s_mov_b32 s0, 0\n")), (3, 0));
    let lds_reads = |count: usize| lost_to_limits(&"ds_load_b128 v[4:7], v0\n".repeat(count));
    assert_eq!((lds_reads(16), lds_reads(17)), (0, 56 - 16));
    assert_eq!(lost_to_limits("s_barrier_signal -1\ns_barrier_wait -1"), 10);
}

#[test]
fn occupancy_names_what_limits_it() {
    let occupancy = |changes: &[(&str, &str)]| {
        let text = changes.iter().fold(LOOP.to_owned(), |text, (old, new)| text.replace(old, new));
        serde_json::to_value(Report::of(&read(&text), |_| true)).unwrap()["functions"][0]["occupancy"].take()
    };
    let limited = |waves, limits: &[&str], vgprs| json!({"waves": waves, "max_waves": 8, "limited_by": limits, "vgprs_for_one_more_wave": vgprs});
    let few_vgprs = [("vgpr 88", "vgpr 24"), ("offset 72", "offset 8")];
    assert_eq!(occupancy(&[]), limited(5, &["vgprs"], Some(80)));
    assert_eq!(occupancy(&[("1024", "32768")]), limited(2, &["lds"], None));
    assert_eq!(occupancy(&few_vgprs), limited(8, &[], None));
    assert_eq!(
        occupancy(&[few_vgprs[0], few_vgprs[1], ("sgpr 4", "sgpr 100")]),
        limited(7, &["sgprs"], None)
    );
    assert_eq!(
        occupancy(&[few_vgprs[0], few_vgprs[1], ("size: 256", "size: 768")]),
        limited(6, &["workgroup_size"], None)
    );
}

#[test]
fn the_page_holds_source_text_only_as_data() {
    let module = read(LOOP);
    let page = report::html(&[(&module, &Report::of(&module, |_| true))]);
    let data = page.split_once("id=\"data\">").unwrap().1.split_once("</script>").unwrap().0;
    assert!(!data.contains('<') && !page.contains("http:") && !page.contains("https:"));
    let function = &serde_json::from_str::<Value>(data).unwrap()["files"][0]["functions"][0];
    assert_eq!(function["comment"][7], "; </script><!-- & <img src=x>");
    assert_eq!(function["pressure"][2][3], 16);
}

#[test]
fn the_command_writes_text_json_and_a_page_of_two_files() {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in [("a.s", LOOP), ("b.s", LOOP), ("bad.s", "v_nonsense")] {
        fs::write(directory.path().join(name), text).unwrap();
    }
    let run = |arguments: &str| -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wavesmith"));
        command.current_dir(&directory).arg("report").args(arguments.split(' ')).output().unwrap()
    };
    let text = String::from_utf8(run("a.s").stdout).unwrap();
    assert!(
        text.contains("72 VGPRs, 16 AGPRs, 4 SGPRs") && text.contains("modelled cycles per iteration"),
        "{text}"
    );
    let json = String::from_utf8(run("a.s b.s --format json").stdout).unwrap();
    let files = json.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["file"].take());
    assert_eq!(Vec::from_iter(files), ["a.s", "b.s"]);

    assert!(run("a.s b.s --html page.html").status.success());
    let page = fs::read_to_string(directory.path().join("page.html")).unwrap();
    assert!(page.contains("\"a.s\"") && page.contains("\"b.s\""));
    for (arguments, status) in
        [("a.s bad.s --html page.html", 1), ("a.s b.s a.s --html page.html", 2), ("a.s --html a.s", 2)]
    {
        assert_eq!(run(arguments).status.code(), Some(status), "{arguments}");
    }
    assert_eq!(fs::read_to_string(directory.path().join("page.html")).unwrap(), page);
}

fn read(text: &str) -> Module {
    let module = wavesmith::read("test.s", text.into(), &ReadOptions::default());
    module.unwrap_or_else(|errors| panic!("{}", wavesmith::render(&errors[0])))
}
