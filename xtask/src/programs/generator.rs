//! Makes a valid program from a seed: loops, joins, masked regions and every kind of memory operation, with
//! its author's waits present, absent or partial.

use std::fmt::{self, Write as _};

use fastrand::Rng;
use wavesmith::Arch;

use super::dialect::{self, Dialect, Templates};

/// A tree of lines, so that a failure can be shrunk by dropping parts and unwrapping regions.
#[derive(Clone)]
pub(crate) struct Program {
    pub(crate) whole: Part,
}

#[derive(Clone, Default)]
pub(crate) struct Part {
    head: String,
    pub(crate) body: Vec<Part>,
    tail: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Waits {
    Absent,
    Scattered,
    AfterEachAccess,
}

/// What one program is like. Leaving features out at random finds more than mixing all of them every time.
struct Generator {
    random: Rng,
    dialect: &'static Dialect,
    is_wave64: bool,
    /// It starts with a loop whose last matrix instructions are worth moving into the next iteration.
    is_gemm: bool,
    /// The kinds of instruction that the program has, each as often as it should be drawn.
    menu: Vec<Templates>,
    waits: Waits,
    vgprs: u32,
    high_vgprs: bool,
    tokens: bool,
    calls: bool,
    regions: bool,
    is_pinned: bool,
    labels: u32,
    remaining: u32,
    exit: &'static str,
}

const COUNTED_LOOP: (&str, &str) =
    ("s_mov_b32 {count}, {s}\n{L}:", "s_addk_i32 {count}, -1\ns_cmp_lg_u32 {count}, 0\ns_cbranch_scc1 {L}");

pub(super) fn arch_of(seed: u64) -> Arch {
    Arch::ALL[seed as usize % Arch::ALL.len()]
}

impl Program {
    pub(crate) fn new(seed: u64) -> Program {
        let mut random = Rng::with_seed(seed);
        let arch = arch_of(seed);
        let has_other_wave = arch == Arch::Gfx1201 && random.u32(..3) == 0;
        let is_wave64 = has_other_wave || arch.subtarget().default_wave == wavesmith_isa::WaveSize::Wave64;
        let is_gemm = random.u32(..8) == 0;
        let dialect = dialect::of(arch, is_wave64);
        let Dialect { scalar, vector, loads, stores, lds, .. } = *dialect;
        let common = [scalar, vector, vector, vector, loads, loads, lds, lds, stores];
        let rare = [dialect.cross_lane, dialect.matrix, dialect.synchronizing, dialect.extras];
        let mut menu = vec![vector, stores];
        menu.extend(common.into_iter().filter(|_| random.u32(..5) != 0));
        menu.extend(rare.into_iter().filter(|_| random.bool()));
        menu.extend([dialect.boundaries, dialect.nops].into_iter().filter(|_| random.u32(..5) == 0));
        let mut generator = Generator {
            dialect,
            is_wave64,
            is_gemm,
            menu,
            waits: [Waits::Absent, Waits::Scattered, Waits::Scattered, Waits::AfterEachAccess]
                [random.usize(..4)],
            vgprs: [16, 24, 56][random.usize(..3)],
            high_vgprs: dialect.has_high_vgprs && random.bool(),
            tokens: !is_gemm && random.u32(..6) == 0,
            calls: random.u32(..6) == 0,
            regions: random.u32(..5) != 0,
            is_pinned: false,
            labels: 0,
            remaining: random.u32(4..60),
            exit: "s_endpgm",
            random,
        };
        Program { whole: generator.function(arch, has_other_wave || is_gemm) }
    }
}

impl Generator {
    fn function(&mut self, arch: Arch, must_be_kernel: bool) -> Part {
        let target = format!(".amdgcn_target \"amdgcn-amd-amdhsa--{}\"\n.text\n", arch.name());
        let declaration = ".globl subject\n.p2align 8\n.type subject,@function\nsubject:";
        let mut first = Vec::new();
        let (head, tail) = match self.random.u32(if must_be_kernel { 2 } else { 0 }..6) {
            0 => (target, String::new()),
            1 => {
                self.exit = "s_setpc_b64 s[30:31]";
                (target + declaration, self.exit.to_owned())
            }
            _ => {
                // Expert mode must be off across calls.
                let expert_mode =
                    self.dialect.expert_mode.filter(|_| !self.calls && self.random.u32(..3) == 0);
                first.extend(expert_mode.map(|line| Part::line(line.to_owned())));
                let width = if self.is_wave64 { "" } else { "\n.amdhsa_wavefront_size32 1" };
                let settings = self.dialect.descriptor;
                let descriptor = format!(
                    ".rodata\n.p2align 6\n.amdhsa_kernel subject\n{settings}{width}\n.end_amdhsa_kernel"
                );
                (target + declaration, format!("s_endpgm\n{descriptor}"))
            }
        };
        if self.is_gemm {
            first.push(self.gemm_loop());
        }
        while self.remaining > 0 {
            first.extend(self.parts(0));
        }
        first.extend((0..self.random.u32(..4)).map(|_| self.drawn(self.dialect.stores)));
        Part { head, body: first, tail }
    }

    fn gemm_loop(&mut self) -> Part {
        let Dialect { synchronizing, lds, matrix, .. } = *self.dialect;
        let mut body = Vec::new();
        for (kind, most) in [(&synchronizing[..1], 1), (lds, 4), (matrix, 8)] {
            for _ in 0..self.random.u32(1..=most) {
                self.add_instruction(&mut body, kind);
                if self.random.u32(..4) == 0 {
                    let other = self.menu[self.random.usize(..self.menu.len())];
                    self.add_instruction(&mut body, other);
                }
            }
        }
        let [head, tail] = [COUNTED_LOOP.0, COUNTED_LOOP.1].map(|text| self.fill_region(text, ".Lgemm", 0));
        Part { head, body, tail }
    }

    fn parts(&mut self, depth: u32) -> Vec<Part> {
        let mut parts = Vec::new();
        for _ in 0..self.random.u32(1..12).min(self.remaining) {
            self.remaining = self.remaining.saturating_sub(1);
            if self.regions && depth < 4 && self.random.u32(..7) == 0 {
                parts.push(self.region(depth));
            } else if self.calls && self.random.u32(..12) == 0 {
                parts.push(Part::line(self.dialect.call.to_owned()));
            } else {
                let kind = self.menu[self.random.usize(..self.menu.len())];
                self.add_instruction(&mut parts, kind);
            }
        }
        parts
    }

    fn add_instruction(&mut self, parts: &mut Vec<Part>, kind: Templates) {
        let Dialect { loads, stores, lds, synchronizing, waits, .. } = *self.dialect;
        let mut part = self.drawn(kind);
        if self.tokens && kind == lds && self.random.u32(..5) != 0 {
            write!(part.head, " // st.token:{}", self.random.u32(1..4)).expect("a string takes anything");
        }
        parts.push(part);
        match self.waits {
            Waits::Scattered if self.random.u32(..3) == 0 => parts.push(self.drawn(waits)),
            Waits::AfterEachAccess if [loads, stores, lds, synchronizing].contains(&kind) => {
                parts.extend(waits.iter().map(|wait| Part::line(wait.replace("{c}", "0"))));
            }
            _ => {}
        }
    }

    fn region(&mut self, depth: u32) -> Part {
        self.labels += 1;
        let choice = self.random.u32(..if self.is_pinned { 9 } else { 10 });
        let skip = if self.random.bool() { "\ns_cbranch_execz {L}_end" } else { "" };
        let (head, middle, tail) = match choice {
            0 => ("s_cmp_eq_u32 {s}, {n}\ns_cbranch_scc1 {L}_end".to_owned(), None, "{L}_end:"),
            1 => (
                "v_cmp_lt_i32 {vcc}, {v}, {v}\ns_cbranch_vccz {L}_else".to_owned(),
                Some("s_branch {L}_end\n{L}_else:"),
                "{L}_end:",
            ),
            2 | 3 => (COUNTED_LOOP.0.to_owned(), None, COUNTED_LOOP.1),
            4 => (
                "{L}:".to_owned(),
                Some("s_cmp_eq_u32 {s}, {s}\ns_cbranch_scc0 {L}_end"),
                "s_branch {L}\n{L}_end:",
            ),
            5 => (
                "v_cmp_gt_u32 {vcc}, {v}, {v}\ns_and_saveexec_{b} {saved}, {vcc}".to_owned() + skip,
                None,
                "{L}_end:\ns_or_{b} {exec}, {exec}, {saved}",
            ),
            6 => (
                "s_mov_{b} {saved}, {exec}\nv_cmpx_gt_u32 {cmpx}{v}, {v}\ns_xor_{b} {saved}, {exec}, {saved}"
                    .to_owned()
                    + skip,
                Some("{L}_end:\ns_andn2_saveexec_{b} {saved}, {saved}"),
                "s_or_{b} {exec}, {exec}, {saved}",
            ),
            7 => (
                "s_mov_{b} {saved}, 0\n{L}:".to_owned(),
                None,
                "v_cmp_eq_u32 {vcc}, {v}, {v}\ns_or_{b} {saved}, {vcc}, {saved}\ns_andn2_{b} {exec}, {exec}, {saved}\n\
                 s_cbranch_execnz {L}\ns_or_{b} {exec}, {exec}, {saved}",
            ),
            8 => ("s_cmp_eq_u32 {s}, {n}\ns_cbranch_scc0 {L}_end".to_owned(), None, "{exit}\n{L}_end:"),
            _ => ("// wavesmith: pin".to_owned(), None, "// wavesmith: unpin"),
        };
        let label = format!(".L{}", self.labels);
        let [head, middle, tail] =
            [&head, middle.unwrap_or_default(), tail].map(|text| self.fill_region(text, &label, depth));
        let was_pinned = self.is_pinned;
        self.is_pinned |= choice == 9;
        let mut region = Part { head, body: self.parts(depth + 1), tail };
        if !middle.is_empty() {
            let second =
                Part { head: middle, body: self.parts(depth + 1), tail: std::mem::take(&mut region.tail) };
            region.body.push(second);
        }
        self.is_pinned = was_pinned;
        region
    }

    fn fill_region(&mut self, template: &str, label: &str, depth: u32) -> String {
        let (saved, count) = (self.mask(40 + 2 * depth), format!("s{}", 60 + depth));
        let text = template.replace("{L}", label).replace("{saved}", &saved).replace("{count}", &count);
        self.fill(&text.replace("{exit}", self.exit))
    }

    fn drawn(&mut self, templates: Templates) -> Part {
        let template = templates[self.random.usize(..templates.len())];
        Part::line(self.fill(template))
    }

    fn fill(&mut self, template: &str) -> String {
        let mut pieces = template.split('{');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_once('}').expect("templates close their braces");
            text += &self.operand(name);
            text += rest;
        }
        text
    }

    fn operand(&mut self, name: &str) -> String {
        let for_wave = |wave64: &str, wave32: &str| if self.is_wave64 { wave64 } else { wave32 }.to_owned();
        match name {
            "b" => for_wave("b64", "b32"),
            "vcc" => for_wave("vcc", "vcc_lo"),
            "exec" => for_wave("exec", "exec_lo"),
            "cmpx" => self.dialect.cmpx_result.to_owned(),
            "m" if self.random.bool() => for_wave("vcc", "vcc_lo"),
            "m" => {
                let first = 24 + 2 * self.random.u32(..2);
                self.mask(first)
            }
            "n" => self.random.u32(1..32).to_string(),
            "k" => format!("{:#x}", self.random.u32(100..)),
            "c" => [0, 0, 0, 1, 1, 2, 3][self.random.usize(..7)].to_string(),
            "e" => (12 + 2 * self.random.u32(..2)).to_string(),
            "o" => (13 + 2 * self.random.u32(..2)).to_string(),
            "h" => {
                format!("v{}.{}", self.random.u32(..self.vgprs), if self.random.bool() { 'l' } else { 'h' })
            }
            _ => self.register(name),
        }
    }

    fn register(&mut self, name: &str) -> String {
        let width = name[1..].parse().unwrap_or(1);
        let (file, first, count) = match &name[..1] {
            "s" => ('s', 4, 16),
            "a" => ('a', 0, 32),
            "v" if self.high_vgprs && self.random.bool() => ('v', 256 * self.random.u32(1..4), 8),
            _ => ('v', 0, self.vgprs),
        };
        let first = first + width * self.random.u32(..count / width);
        if width == 1 { format!("{file}{first}") } else { format!("{file}[{first}:{}]", first + width - 1) }
    }

    fn mask(&self, first: u32) -> String {
        if self.is_wave64 { format!("s[{first}:{}]", first + 1) } else { format!("s{first}") }
    }
}

impl Part {
    fn line(head: String) -> Part {
        Part { head, ..Part::default() }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let lines = |out: &mut fmt::Formatter, text: &str| {
            text.lines()
                .try_for_each(|line| writeln!(out, "{}{line}", if line.ends_with(':') { "" } else { "  " }))
        };
        lines(out, &self.head)?;
        self.body.iter().try_for_each(|part| part.fmt(out))?;
        lines(out, &self.tail)
    }
}
