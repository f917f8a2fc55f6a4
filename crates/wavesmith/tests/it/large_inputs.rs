//! Long lines, long names and many far branches give exact results of linear size.

use crate::command::{KERNEL, create_directory_with, run, shell, text_of};

#[test]
fn a_column_counts_the_characters_of_the_whole_line() {
    for (prefix, column) in [
        (".long 1".to_owned() + &", 1".repeat(149), 457),
        (format!("/*{}*/ .long 1", "\u{e9}".repeat(3001)), 3016),
    ] {
        let directory = create_directory_with(&[("k.s", &format!("\n{prefix}, @\n"))]);
        let (_, output) = run(&directory, "check --arch gfx1250 k.s");
        let [message, excerpt, caret] = output.lines().take(3).collect::<Vec<_>>()[..] else {
            panic!("{output}")
        };
        assert!(message.starts_with(&format!("k.s:2:{column}: error: ")), "{message}");
        assert!(excerpt.ends_with('@') && excerpt.chars().count() == caret.len(), "{output}");
    }
}

#[test]
fn findings_abbreviate_a_huge_function_name() {
    const FINDING_COUNT: usize = 200;
    let name = "k".repeat(1 << 20);
    let source = KERNEL.replace(" k\n", &format!(" {name}\n")).replace("\nk:", &format!("\n{name}:"));
    let body = "  ds_load_b32 v1, v0\n  ds_store_b32 v0, v1\n";
    let directory = create_directory_with(&[("k.s", &source.replace(body, &body.repeat(FINDING_COUNT)))]);
    assert_eq!(run(&directory, "asm k.s -o k.co").0, 0);
    for arguments in ["k.s --format json", "k.s --format sarif", "k.co"] {
        let (_, output) = run(&directory, &format!("check {arguments}"));
        assert!(output.matches("kkk (1048576 bytes)").count() >= FINDING_COUNT && output.len() < name.len());
    }
}

#[test]
fn far_branches_and_calls_share_their_islands() {
    const BRANCH_COUNT: usize = 16_000;
    let padding = "v_add_f32 v2, 0x12345, v3\n".repeat(2);
    let repeat = |line: &dyn Fn(usize) -> String| {
        String::from_iter((0..BRANCH_COUNT).map(|index| line(index) + &padding))
    };
    for (source, max_island_count) in [
        (repeat(&|_| "s_cbranch_scc1 done\n".into()) + "done: s_endpgm\n", 8),
        (format!("top:\n{}s_endpgm\n", repeat(&|_| "s_cbranch_scc1 top\n".into())), 8),
        (repeat(&|_| "s_call_b64 s[30:31], sub\n".into()) + "s_endpgm\nsub: s_setpc_b64 s[30:31]\n", 8),
        (
            repeat(&|index| format!("s_cbranch_scc1 l{index}\n"))
                + &repeat(&|index| format!("l{index}:\n"))
                + "s_endpgm\n",
            8 * BRANCH_COUNT,
        ),
    ] {
        let directory = create_directory_with(&[("k.s", &source)]);
        let script =
            "wavesmith opt -q -O1 --arch gfx942 k.s -o out.s; wavesmith asm --arch gfx942 out.s -o out.o";
        assert_eq!(shell(&directory, script), (0, String::new()));
        let island_count = text_of(&directory, "out.s").matches("s_branch").count();
        assert!((1..=max_island_count).contains(&island_count), "{island_count}");
    }
}
