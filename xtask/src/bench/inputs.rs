//! Inputs of any size and shape for the benchmark, made of the corpus's kernels.

use std::fs;
use std::path::Path;

use super::measure::llvm_mc;
use crate::tools::{self, Corpus};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// Whole kernels, as they were compiled.
    Functions,
    /// The same as a generator writes them, with `.set` names, macros and comments.
    Named,
    /// One kernel with no branch.
    OneBlock,
    /// One kernel that has the branches of many.
    Blocks,
    /// A fixed number of loop nests, whose depth grows with the size.
    Nests,
    /// Kernels in MLIR.
    Mlir,
}

impl Shape {
    pub(super) fn title(self) -> &'static str {
        match self {
            Shape::Functions => "Many functions",
            Shape::Named => "Named registers and macros",
            Shape::OneBlock => "One block",
            Shape::Blocks => "Many blocks",
            Shape::Nests => "Loops nested 100 and 1,000 deep",
            Shape::Mlir => "MLIR",
        }
    }

    /// Whether it joins code that was never meant to meet.
    pub(super) fn lacks_waits(self) -> bool {
        matches!(self, Shape::OneBlock | Shape::Blocks | Shape::Nests)
    }
}

/// The corpus's kernels for one target that stand alone and that LLVM 22 can read.
pub(super) struct Kernels {
    arch: String,
    header: String,
    kernels: Vec<Kernel>,
}

impl Kernels {
    /// `scratch` is a file to try them out in.
    pub(super) fn new(corpus: &Corpus, arch: &str, scratch: &Path) -> anyhow::Result<Kernels> {
        let header = format!(".amdgcn_target \"amdgcn-amd-amdhsa--{arch}\"\n");
        let mut kernels = Vec::new();
        for path in corpus.kernels(arch)? {
            let Some(kernel) = first_kernel(&fs::read_to_string(path)?) else { continue };
            let mut listing = header.clone();
            kernel.append_to(&mut listing, 0);
            fs::write(scratch, listing)?;
            kernels.extend(tools::output_of(&mut llvm_mc(arch, scratch)).is_ok().then_some(kernel));
        }
        anyhow::ensure!(!kernels.is_empty(), "llvm-mc-22 assembles no kernel for {arch}");
        Ok(Kernels { arch: arch.to_owned(), header, kernels })
    }

    /// A listing of about `size` instructions.
    pub(super) fn listing(&self, shape: Shape, size: usize) -> String {
        let body = match shape {
            Shape::Functions => return self.functions(size),
            Shape::Named => return named(&self.functions(size)),
            Shape::Mlir => return mlir(&self.arch, size),
            Shape::OneBlock => self.straight_code().take(size).collect(),
            Shape::Blocks => self.blocks(size),
            Shape::Nests => self.nests(size),
        };
        let most = if self.arch.starts_with("gfx9") { "512\n.amdhsa_accum_offset 256" } else { "256" };
        let counts =
            format!(".amdhsa_next_free_vgpr {most}\n.amdhsa_next_free_sgpr .amdgcn.next_free_sgpr\n");
        let mut listing = self.header.clone();
        Kernel { body: body + "\ts_endpgm\n", counts }.append_to(&mut listing, 0);
        listing
    }

    fn straight_code(&self) -> impl Iterator<Item = &str> {
        let lines = self.kernels.iter().cycle().flat_map(Kernel::joinable_lines);
        lines.filter(|line| line.starts_with('\t') && !line.contains("branch"))
    }

    fn blocks(&self, size: usize) -> String {
        let (mut body, mut length) = (String::new(), 0);
        for (number, kernel) in self.kernels.iter().cycle().enumerate() {
            if length >= size {
                break;
            }
            body += &String::from_iter(kernel.joinable_lines()).replace(".LBB", &format!(".LBB{number}_"));
            length += kernel.instructions();
        }
        body
    }

    fn nests(&self, size: usize) -> String {
        const NESTS: usize = 50;
        const PER_LEVEL: usize = 8;
        let (mut body, mut code, depth) = (String::new(), self.straight_code(), size / NESTS / PER_LEVEL);
        for nest in 0..NESTS {
            for level in 0..depth {
                body += &format!(".LBB{nest}_{level}:\n");
                body.extend(code.by_ref().take(PER_LEVEL / 2));
            }
            for level in (0..depth).rev() {
                body.extend(code.by_ref().take(PER_LEVEL / 2 - 1));
                body += &format!("\ts_cbranch_scc1 .LBB{nest}_{level}\n");
            }
        }
        body
    }

    fn functions(&self, size: usize) -> String {
        let (mut listing, mut remaining, mut misses) = (self.header.clone(), size, 0);
        for (number, kernel) in self.kernels.iter().cycle().enumerate() {
            if let Some(rest) = remaining.checked_sub(kernel.instructions()) {
                kernel.append_to(&mut listing, number);
                (remaining, misses) = (rest, 0);
            } else if misses == self.kernels.len() {
                break;
            } else {
                misses += 1;
            }
        }
        listing
    }
}

/// `listing` with each VGPR numbered from a name, a comment on each instruction, and a macro for plain moves.
fn named(listing: &str) -> String {
    let mut text =
        ".set vgprValuC, 0\n.macro MOVE to, from\n\tv_mov_b32_e32 \\to, \\from\n.endm\n".to_owned();
    for line in listing.lines() {
        if !line.starts_with('\t') {
            text.extend([line, "\n"]);
            continue;
        }
        let code = line.split(';').next().unwrap_or_default().trim_end();
        for word in code.split_inclusive([' ', ',']) {
            let (operand, separator) = word.split_at(word.trim_end_matches([' ', ',']).len());
            let numbers = operand.strip_prefix('v').unwrap_or_default().trim_matches(['[', ']']).split(':');
            let names =
                numbers.map(|number| number.parse::<u16>().map(|number| format!("vgprValuC+{number}")));
            match Result::<Vec<_>, _>::from_iter(names) {
                Ok(names) => text += &format!("v[{}]{separator}", names.join(":")),
                Err(_) if operand == "\tv_mov_b32_e32" && !code.contains("/*") => text += "\tMOVE ",
                Err(_) => text += word,
            }
        }
        text += "                // what a generator says of it\n";
    }
    text
}

/// Kernels whose loop loads, combines and stores, in steps of about five instructions.
fn mlir(arch: &str, size: usize) -> String {
    const STEPS: usize = 100;
    let mut text = format!("gpu.module @m [#rocdl.target<chip = \"{arch}\">] {{\n");
    for kernel in 0..size.div_ceil(5 * STEPS) {
        text += &format!(
            "gpu.func @k{kernel}(%x: memref<?xf32>, %y: memref<?xf32>, %n: i32, %s0: f32) kernel {{\n"
        );
        text += "%t = gpu.thread_id x\n%first = arith.index_cast %t : index to i32\n";
        text += "scf.for %i = %first to %n step %n : i32 {\n";
        for step in 1..=STEPS {
            let (offset, last) = (format!("{{indexOffset = {step} : i32}}"), step - 1);
            text += &format!(
                "%v{step} = amdgpu.raw_buffer_load {offset} %x[%i] : memref<?xf32>, i32 -> f32
                %p{step} = arith.mulf %v{step}, %s{last} : f32
                %s{step} = arith.addf %p{step}, %s0 : f32
                amdgpu.raw_buffer_store {offset} %s{step} -> %y[%i] : f32 -> memref<?xf32>, i32\n"
            );
        }
        text += "}\ngpu.return\n}\n";
    }
    text + "}\n"
}

/// The instructions and branch labels of a file's first function, if it is a kernel that calls nothing.
fn first_kernel(text: &str) -> Option<Kernel> {
    let is_instruction =
        |line: &&str| line.strip_prefix('\t').is_some_and(|rest| rest.starts_with(char::is_lowercase));
    let lines = text.lines().take_while(|line| !line.starts_with(".Lfunc_end"));
    let body: String = lines
        .filter(|line| is_instruction(line) || line.starts_with(".LBB"))
        .flat_map(|line| [line, "\n"])
        .collect();
    let is_self_contained = body.contains("s_endpgm") && !body.contains("@rel");
    let counts = [".amdhsa_next_free_vgpr", ".amdhsa_next_free_sgpr", ".amdhsa_accum_offset"];
    let counts = counts.iter().filter_map(|name| text.lines().find(|line| line.contains(name)));
    is_self_contained.then(|| Kernel { body, counts: counts.flat_map(|line| [line, "\n"]).collect() })
}

struct Kernel {
    body: String,
    /// The lines of its descriptor that count registers.
    counts: String,
}

impl Kernel {
    fn instructions(&self) -> usize {
        self.body.lines().filter(|line| line.starts_with('\t')).count()
    }

    /// Without what ends a kernel, sets a mode for its rest, or speaks of the instructions next to it.
    fn joinable_lines(&self) -> impl Iterator<Item = &str> {
        let left_out =
            ["s_endpgm", "s_sendmsg", "s_setreg", "s_set_vgpr_msb", "s_clause", "s_delay_alu", "pc_"];
        self.body.split_inclusive('\n').filter(move |line| !left_out.iter().any(|word| line.contains(word)))
    }

    fn append_to(&self, listing: &mut String, number: usize) {
        let (name, body) = (format!("kernel{number}"), self.body.replace(".LBB", &format!(".L{number}_")));
        *listing += &format!(".text\n.globl {name}\n.p2align 8\n.type {name},@function\n{name}:\n{body}");
        *listing +=
            &format!(".rodata\n.p2align 6\n.amdhsa_kernel {name}\n{}.end_amdhsa_kernel\n", self.counts);
    }
}
