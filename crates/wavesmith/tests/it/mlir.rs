//! The MLIR front end: what it lowers to, what it rejects, and that `opt` can finish all of it.

use wavesmith::{Arch, Diagnostic, Module, OptimizeOptions, ReadOptions, WriteOptions};

const SAXPY: &str = include_str!("../../../../examples/saxpy.mlir");

#[test]
fn the_example_becomes_a_kernel_on_every_target() {
    for arch in Arch::ALL {
        let module = compile(SAXPY, arch);
        let document = &module.metadata[0].1;
        assert_eq!(document.kernels()[0].get(".args").unwrap().items().len(), 3 + 5 + 5 + 1 + 6);
        let text = text_of(&module);
        assert!(text.contains("s_cbranch_execnz") && !text.contains("v_readfirstlane"), "{text}");
    }
}

#[test]
fn a_rank_0_buffer_is_one_element_at_offset_zero() {
    let kernel = kernel("%b: memref<f32>", "%v = amdgpu.raw_buffer_load %b[] : memref<f32> -> f32");
    let last_words = |arch, words: [&str; 2], instruction: &str| {
        let text = lowered(&kernel, arch);
        assert!(
            text.contains(&format!("[2], {}", words[0])) && text.contains(&format!("[3], {}", words[1])),
            "{text}"
        );
        assert!(text.lines().any(|line| line.contains(", off, ") && line.contains(instruction)), "{text}");
        text
    };
    last_words(Arch::Gfx942, ["4", "0x27000"], "[0:3], 0 ;");
    last_words(Arch::Gfx1201, ["4", "0x31027000"], "[0:3], null ;");
    assert!(last_words(Arch::Gfx1250, ["0", "0"], "[0:3], null ;").contains(", 0x8000000, "));
}

#[test]
fn only_a_positive_index_offset_counts() {
    let load = |offset: i32| {
        let body = format!(
            "%v = amdgpu.raw_buffer_load {{indexOffset = {offset} : i32}} %b[%i] : memref<8xf32>, i32 -> f32"
        );
        lowered(&kernel("%b: memref<8xf32>, %i: i32", &body), Arch::Gfx942)
    };
    assert!(load(3).contains("offen offset:12"));
    assert_eq!(load(-2), load(0));
}

#[test]
fn a_directory_of_mlir_files_becomes_assembly_beside_them() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("saxpy.mlir"), SAXPY).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_wavesmith"));
    assert!(
        command
            .current_dir(&directory)
            .args(["opt", "-q", "--arch=gfx950", ".", "-o", "."])
            .status()
            .unwrap()
            .success()
    );
    let text = |name| std::fs::read_to_string(directory.path().join(name)).unwrap();
    assert!(text("saxpy.mlir") == SAXPY && text("saxpy.s").contains("buffer_store_dword"));
}

#[test]
fn a_uniform_loop_keeps_in_sgprs_only_what_stays_uniform() {
    let body = "%t = gpu.thread_id x
        %lane = arith.index_cast %t : index to i32
        %r:3 = scf.for %i = %n to %n step %n iter_args(%a = %n, %b = %n, %c = %n) -> (i32, i32, i32) : i32 {
          %product = arith.muli %c, %i : i32
          %sum = arith.addi %b, %lane : i32
          scf.yield %b, %sum, %product : i32, i32, i32
        }
        amdgpu.raw_buffer_store %r#0 -> %m[] sgprOffset %r#2 : i32 -> memref<i32>";
    let text = lowered(&kernel("%m: memref<i32>, %n: i32", body), Arch::Gfx950);
    assert!(
        text.contains("s_mul_i32") && text.contains("s_cbranch_scc1") && !text.contains("exec"),
        "{text}"
    );
    assert!(!text.lines().any(|line| line.starts_with("\ts_") && line.contains("%v_")), "{text}");
}

#[test]
fn a_callable_function_takes_a_waterfall_loop_and_its_last_arguments_from_the_stack() {
    let function = "!big = memref<?x?x?x?xf32>
        func.func @f(%unused: !big, %m: !big, %i: i32) -> f32 {
          %v = amdgpu.raw_buffer_load %m[%i, %i, %i, %i] : !big, i32, i32, i32, i32 -> f32
          return %v : f32
        }";
    for arch in Arch::ALL {
        let text = text_of(&compile(function, arch));
        assert!(
            ["v_readfirstlane_b32", "s32 offset:52", "s[30:31]"].iter().all(|part| text.contains(part)),
            "{text}"
        );
    }
}

/// Uniform operands, constants and per-lane operands each take other instructions.
#[test]
fn every_operation_compiles_with_every_kind_of_operand() {
    let integer =
        "addi subi muli divsi remui ceildivsi floordivsi andi shli shrsi shrui minsi maxui cmpi:slt cmpi:ne";
    let float = "addf subf mulf divf maximumf minnumf cmpf:olt cmpf:une";
    let casts = "extsi:i8:i64 truncf:f64:bf16 truncf:f32:f16 sitofp:i64:f32 uitofp:i16:f64 fptosi:f16:i64 fptoui:f32:i8";
    let types =
        [("i8", integer), ("i32", integer), ("i64", integer), ("f16", float), ("f32", float), ("f64", float)];
    let mut cases: Vec<(&str, &str, String)> = Vec::new();
    for (of_type, operation) in
        types.iter().flat_map(|(of_type, list)| list.split(' ').map(move |name| (*of_type, name)))
    {
        let text = match operation.split_once(':') {
            Some((name, predicate)) => format!(
                "%c = arith.{name} {predicate}, %a, %b : {of_type}\n%r = arith.select %c, %a, %b : {of_type}"
            ),
            None => format!("%r = arith.{operation} %a, %b : {of_type}"),
        };
        cases.push((of_type, of_type, text));
    }
    for cast in casts.split(' ') {
        let [name, from, to] = cast.split(':').collect::<Vec<_>>()[..] else { unreachable!() };
        cases.push((from, to, format!("%r = arith.{name} %a : {from} to {to}")));
    }
    let mut file = String::new();
    for (index, (from, to, operation)) in cases.iter().enumerate() {
        let load = |name| format!("%{name} = amdgpu.raw_buffer_load %in[] : memref<{from}> -> {from}\n");
        let constant =
            format!("%b = arith.constant {} : {from}\n", if from.starts_with('i') { "99" } else { "0.3" });
        let (a, b) = (format!(", %a: {from}"), format!(", %b: {from}"));
        let operands = [
            (a.clone() + &b, String::new()),
            (a, constant.clone()),
            (b, load("a")),
            (String::new(), load("a") + &constant),
        ];
        for (kind, (arguments, before)) in operands.iter().enumerate() {
            let body =
                format!("{before}{operation}\namdgpu.raw_buffer_store %r -> %out[] : {to} -> memref<{to}>");
            file += &kernel(&format!("%in: memref<{from}>, %out: memref<{to}>{arguments}"), &body)
                .replace("@k", &format!("@k{index}_{kind}"));
        }
    }
    Arch::ALL.into_iter().for_each(|arch| drop(compile(&file, arch)));
}

#[test]
fn every_mistake_is_reported_once_on_its_line() {
    let text = include_str!("../fixtures/mlir/errors.mlir");
    let expected = (2..)
        .zip(text.lines())
        .filter_map(|(line, text)| Some((line, text.trim().strip_prefix("// error: ")?)));
    let errors = read(text, Arch::Gfx942).unwrap_err();
    let found = errors.iter().map(|error| (error.location.span().unwrap().line, &*error.message));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

#[test]
fn what_mlir_opt_prints_around_a_kernel_changes_nothing() {
    let dressed = SAXPY
        .replace("gpu.module @blas {", "#loc = loc(\"a}.py\":1:2)\nmodule attributes {gpu.container_module} { gpu.module @blas [#rocdl.target<O = 3, chip = \"gfx950\">] {")
        .replace("gpu.return", "gpu.return loc(#loc)")
        .replace("%n: i32", "%n: i32 {llvm.noundef} loc(#loc)")
        .replace('\n', "\r\n");
    let module = wavesmith::read(
        "<stdin>",
        format!("\u{feff}{dressed}}} loc(#loc)").into(),
        &ReadOptions { virtual_registers: true, ..ReadOptions::default() },
    )
    .unwrap();
    let code =
        |text: &str| Vec::from_iter(text.lines().map(|line| line.split(" ; ").next().unwrap().to_owned()));
    assert_eq!(code(&text_of(&module)), code(&lowered(SAXPY, Arch::Gfx950)));
}

#[test]
fn a_cut_or_garbled_file_gets_an_error_or_compiles() {
    for at in SAXPY.find("gpu.module").unwrap() + 1..SAXPY.trim_end().len() {
        assert!(!read(&SAXPY[..at], Arch::Gfx1201).unwrap_err().is_empty(), "{at}");
        let garbled =
            format!("{}{}{}", &SAXPY[..at], ["", "\"", "{", "}", "%", "9", "<"][at % 7], &SAXPY[at + 1..]);
        assert!(read(&garbled, Arch::Gfx1201).err().is_none_or(|errors| !errors.is_empty()), "{garbled}");
    }
}

#[test]
fn nesting_has_a_limit() {
    let nest = |depth: usize| {
        let opening: String =
            (0..depth).map(|level| format!("scf.for %i{level} = %n to %n step %n {{\n")).collect();
        read(&kernel("%n: index", &(opening + &"}\n".repeat(depth))), Arch::Gfx942)
    };
    assert!(nest(64).is_ok());
    assert_eq!(nest(20_000).unwrap_err()[0].message, "loops nest more than 64 deep");
    assert_eq!(
        read(&"module {".repeat(20_000), Arch::Gfx942).unwrap_err()[0].message,
        "modules nest more than 64 deep"
    );
}

fn kernel(arguments: &str, body: &str) -> String {
    format!("gpu.module @m {{ gpu.func @k({arguments}) kernel {{\n{body}\ngpu.return }} }}\n")
}

fn read(text: &str, arch: Arch) -> Result<Module, Vec<Diagnostic>> {
    wavesmith::read(
        "test.mlir",
        text.into(),
        &ReadOptions { arch: Some(arch), virtual_registers: true, ..ReadOptions::default() },
    )
}

fn succeed<T>(result: Result<T, Vec<Diagnostic>>) -> T {
    result.unwrap_or_else(|errors| panic!("{}", wavesmith::render(&errors[0])))
}

fn lowered(text: &str, arch: Arch) -> String {
    text_of(&succeed(read(text, arch)))
}

fn compile(text: &str, arch: Arch) -> Module {
    let mut module = succeed(read(text, arch));
    assert_eq!(succeed(wavesmith::optimize(&mut module, &OptimizeOptions::level(2))).warnings, []);
    module
}

fn text_of(module: &Module) -> String {
    String::from_utf8(wavesmith::write(module, &WriteOptions::default())).unwrap()
}
