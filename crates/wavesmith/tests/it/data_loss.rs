//! No command loses a file, a part of one, or a file's attributes.

use std::fs;

use tempfile::TempDir;

use crate::command::{KERNEL, create_directory_with, put, run, shell, text_of};

fn read_file(directory: &TempDir, name: &str) -> Vec<u8> {
    fs::read(directory.path().join(name)).unwrap()
}

#[test]
fn an_output_never_replaces_another_kind_of_file() {
    let includer = ".include \"i.inc\"\n.data\n.incbin \"table\"\n";
    let directory = create_directory_with(&[
        ("a.s", KERNEL),
        ("b.s", KERNEL),
        ("i.inc", KERNEL),
        ("table", "1"),
        ("m.s", includer),
    ]);
    assert_eq!(run(&directory, "asm a.s -o a.co").0, 0);
    for (victim, arguments) in [
        ("a.s", "report --html a.s b.s"),
        ("a.co", "report --html a.co b.s"),
        ("table", "report --html table b.s"),
        ("a.s", "asm -o a.s b.s"),
        ("a.s", "asm --depfile a.s b.s -o b.o"),
        ("a.co", "asm --depfile a.co b.s -o b.o"),
        ("a.co", "opt --emit asm -o a.co b.s"),
        ("i.inc", "asm m.s -o i.inc"),
        ("i.inc", "opt m.s -o i.inc"),
        ("table", "opt m.s -o table"),
        ("table", "opt m.s -o out.s --depfile table"),
        ("a.s", "stinkytofu-opt a.s --emit-asm -o a.s"),
        ("i.inc", "stinkytofu-opt m.s --emit-asm -o i.inc"),
    ] {
        let contents = read_file(&directory, victim);
        let (status, output) = run(&directory, arguments);
        assert!(status != 0 && output.contains("would replace"), "{arguments}: {output}");
        assert_eq!(read_file(&directory, victim), contents, "{arguments}");
    }
    for _ in 0..2 {
        assert_eq!(run(&directory, "report --html page b.s").0, 0);
    }
}

#[test]
fn in_place_optimization_keeps_the_format_whatever_the_name() {
    let directory =
        create_directory_with(&[("k.s", KERNEL), ("mlir", "gpu.func @k() kernel { gpu.return }")]);
    for (name, format, elf_type) in [("k.bin", "hsaco", 3), ("k.co", "obj", 1)] {
        assert_eq!(run(&directory, &format!("asm k.s --emit {format} -o {name}")).0, 0);
        assert_eq!(run(&directory, &format!("opt -q {name} -o {name}")).0, 0);
        assert_eq!(
            (read_file(&directory, name)[16], run(&directory, &format!("check {name}")).0),
            (elf_type, 0)
        );
    }
    assert_eq!(run(&directory, "opt mlir --arch gfx942 -o mlir").0, 2);
    assert!(text_of(&directory, "mlir").starts_with("gpu.func"));
}

#[test]
fn sections_are_kept_or_their_loss_is_reported() {
    // `asm` writes no debug section, so one is renamed in its output.
    let sections = ".section .comment,\"MS\",@progbits,1\n.asciz \"a \\\"compiler\\\"\"\n\
                    .section .vendor,\"\",@progbits\n.ascii \"vendor data\"\n";
    let debug_section = ".section .xebug_line,\"\",@progbits\n.long 1\n";
    for extension in ["o", "co"] {
        let directory = create_directory_with(&[("k.s", &format!("{KERNEL}{sections}"))]);
        let name = format!("k.{extension}");
        let in_place = format!("opt -q {name} -o {name}");
        assert_eq!(run(&directory, &format!("asm k.s -o {name}")).0, 0);
        assert_eq!(run(&directory, &in_place), (0, String::new()));
        assert_eq!(run(&directory, &format!("check {name}")).0, 0);
        let contents = text_of(&directory, &name);
        assert!(contents.contains("a \"compiler\"\0") && contents.contains("vendor data"));

        put(&directory, "k.s", format!("{KERNEL}{debug_section}"));
        assert_eq!(run(&directory, &format!("asm k.s -o {name}")).0, 0);
        let mut object = read_file(&directory, &name);
        let index = object.windows(6).position(|window| window == b".xebug").unwrap();
        object[index + 1] = b'd';
        put(&directory, &name, &object);
        let (status, output) = run(&directory, &in_place);
        assert!(
            status == 1 && output.contains("would lose sections that cannot be updated: .debug_line"),
            "{output}"
        );
        assert_eq!(run(&directory, &format!("{in_place} -O0")), (0, String::new()));
        assert_eq!(read_file(&directory, &name), object);
        for command in
            [format!("opt -q {name} -o new.{extension}"), format!("opt -q {name}"), format!("disasm {name}")]
        {
            let (status, output) = run(&directory, &command);
            assert!(
                status == 0
                    && output.contains("warning: the output omits")
                    && output.ends_with(": .debug_line\n"),
                "{output}"
            );
        }
    }
    let directory =
        create_directory_with(&[("k.s", &KERNEL.replace("k:\n", "k:\n.file 1 \"k.py\"\n.loc 1 7 0\n"))]);
    for command in ["asm", "opt"] {
        assert!(
            run(&directory, &format!("{command} k.s -o k.o"))
                .1
                .contains("omits the input's debug information")
        );
    }
}

#[test]
fn a_build_id_is_kept_and_changes_with_the_code() {
    let note =
        ".section .note.gnu.build-id,\"a\",@note\n.p2align 2\n.long 4, 8, 3\n.ascii \"GNU\\0identity\"\n";
    let directory = create_directory_with(&[("k.s", &format!("{KERNEL}{note}"))]);
    assert_eq!(run(&directory, "asm k.s -o k.co").0, 0);
    for (level, is_same) in [(0, true), (1, false)] {
        assert_eq!(run(&directory, &format!("opt -q -O{level} k.co -o k.co")), (0, String::new()));
        let contents = text_of(&directory, "k.co");
        assert_eq!((contents.contains("\x03\0\0\0GNU\0"), contents.contains("identity")), (true, is_same));
    }
}

#[test]
fn groups_and_sections_that_linking_merges_are_not_reported_as_lost() {
    let source = KERNEL.replace(".globl k", ".section .text.k,\"axG\",@progbits,k,comdat\n.globl k");
    let script = "wavesmith asm k.s -o k.o; wavesmith opt -q k.o -o k.co; wavesmith disasm k.o -o out.s";
    assert_eq!(shell(&create_directory_with(&[("k.s", &source)]), script), (0, String::new()));
}

#[test]
fn a_phi_that_moves_a_value_is_not_dropped() {
    for (sources, status) in [("v1, v1", 0), ("v1, v2", 1)] {
        let directory =
            create_directory_with(&[("k.stir", &format!("v1 = \"st.PHI\"({sources})\n\"st.s_endpgm\"()\n"))]);
        assert_eq!(run(&directory, "opt k.stir").0, status);
    }
}

#[test]
fn a_depfile_rejects_names_that_make_would_misread() {
    for name in ["a=b.s", "a;b.s", "a|b.s", "a\tb.s", "a\nb.s", "a%b.s", "a[1].s", "lib(a)"] {
        let directory = create_directory_with(&[(name, KERNEL)]);
        let (status, output) = run(&directory, &format!("asm {name} -o k.o --depfile k.d"));
        assert!(status == 2 && output.contains("a depfile cannot name"), "{output}");
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    }
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

    use super::*;

    #[test]
    fn a_descriptor_is_written_at_its_offset() {
        let directory = create_directory_with(&[("k.s", KERNEL)]);
        let script = "echo first > log; wavesmith opt -O0 k.s -o /dev/stdout >> log
            { echo first; wavesmith opt -O0 k.s -o /dev/fd/3 3>&1; echo last; } > group";
        assert_eq!(shell(&directory, script), (0, String::new()));
        assert_eq!(text_of(&directory, "log"), format!("first\n{KERNEL}"));
        assert_eq!(text_of(&directory, "group"), format!("first\n{KERNEL}last\n"));
    }

    #[test]
    fn a_write_goes_through_a_dangling_link() {
        let directory = create_directory_with(&[("k.s", KERNEL), ("out/other", "")]);
        for (target, link) in [("next.s", "out/link.s"), ("../target.s", "out/next.s"), ("loop.s", "loop.s")]
        {
            symlink(target, directory.path().join(link)).unwrap();
        }
        assert_eq!(run(&directory, "opt -O0 k.s -o out/link.s").0, 0);
        assert_eq!(text_of(&directory, "target.s"), KERNEL);
        assert_eq!(run(&directory, "opt -O0 k.s -o loop.s").0, 2);
        assert!(["out/link.s", "loop.s"].iter().all(|link| directory.path().join(link).is_symlink()));
    }

    #[test]
    fn a_replaced_file_keeps_its_owner_and_only_root_replaces_a_read_only_one() {
        let directory = create_directory_with(&[("k.s", KERNEL)]);
        let path = directory.path().join("k.s");
        fs::set_permissions(&path, fs::Permissions::from_mode(0o444)).unwrap();
        let is_root = chown(&path, Some(1234), Some(4321)).is_ok();
        let (status, _) = run(&directory, "check --fix k.s");
        let metadata = path.metadata().unwrap();
        if is_root {
            assert_eq!(
                (status, metadata.uid(), metadata.gid(), metadata.mode() & 0o777),
                (0, 1234, 4321, 0o444)
            );
        } else {
            assert_eq!((status, &*text_of(&directory, "k.s")), (2, KERNEL));
        }
    }

    #[test]
    fn a_link_to_a_directory_is_not_skipped_in_silence() {
        let directory = create_directory_with(&[("in/k.s", KERNEL), ("outside/k.s", KERNEL)]);
        symlink("../outside", directory.path().join("in/link")).unwrap();
        assert!(
            run(&directory, "check in")
                .1
                .contains("in/link: warning: symbolic link to a directory not followed")
        );
    }
}
