//! StinkyTofu's command line, in which any flag that is not its own names a pass.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use wavesmith_isa::Arch;

use crate::catalog::{self, Entry};
use crate::stir::DialectOptions;

pub(super) const USAGE: &str = "\
Usage: stinkytofu-opt [--arch ARCH] FILE [FLAG]... [--PASS[=ARGUMENT,...]]...

A .s file is assembly in and out. Any other is .stir, and is printed only on request.

  --arch ARCH               gfx1250 (the default), gfx1201, gfx950 or gfx942
  --print-output            Print the result as .stir
  --emit-asm                Print the result as assembly
  -o FILE                   Write the result here
  -O0, -O1, -O2, -O3        Run a whole pipeline, checked and proved, in place of named passes
  --from-label LABEL        Change nothing before this label
  --to-label LABEL          Change nothing after this label
  --to-after-branch-to L    Change nothing after the first branch back to this label
  --preserve-symbolic-regs  Keep register names such as v[vgprA+1]
  --preserve-comments       Keep comments
  --remarks                 Describe each loop on standard error
  --debug-pass PASS         Print the code before and after this pass on standard error
  --dump-passes             Write before.txt and after.txt
  --verify-each             Reject instructions that cannot be encoded
  --time-passes             Print how long each pass took
  --list-passes, --help, --version
";

/// Name prefixes of the settings of StinkyTofu's scheduler and debugging aids that have a value.
const IGNORED_WITH_VALUE: &[&str] = &[
    "Tile",
    "Num",
    "ds-",
    "tensor-load-",
    "wmma-",
    "global-read-",
    "barrier-half-slack",
    "wait-alu-",
    "prefetch-lead-",
    "war-gate-",
    "vgpr-msb-mode",
    "pass-order-snapshot-",
    "checkpoint-",
];
const IGNORED_SWITCHES: &[&str] = &[
    "ds-spread",
    "no-ds-spread",
    "ds-slot-first",
    "vgpr-msb-unused-slots-dont-care",
    "enable-esm2-track-valu-vsrc",
    "enable-wmma-hide-budget-prescan",
];
/// Flags that request Wavesmith's only behaviour.
const REDUNDANT_FLAGS: &[&str] = &["--whole-function", "--allow-opaque-text", "--vgpr-msb-mode=msb16"];

#[derive(Default)]
pub(super) struct Arguments {
    pub(super) arch: Option<Arch>,
    pub(super) input: PathBuf,
    pub(super) output: Option<PathBuf>,
    pub(super) prints_stir: bool,
    pub(super) prints_assembly: bool,
    pub(super) dialect: DialectOptions<'static>,
    pub(super) level: Option<u8>,
    pub(super) passes: Vec<Request>,
    pub(super) from_label: Option<String>,
    pub(super) to_label: Option<String>,
    pub(super) to_after_branch_to: Option<String>,
    pub(super) barrier_threshold: Option<u32>,
    pub(super) debugged_passes: Vec<String>,
    pub(super) remarks: bool,
    pub(super) dumps_passes: bool,
    pub(super) verifies_each: bool,
    pub(super) times_passes: bool,
    /// One line for each flag that was accepted and has no effect.
    pub(super) notices: Vec<String>,
}

/// A pass and its arguments from the command line.
pub(super) struct Request {
    pub(super) entry: &'static Entry,
    pub(super) arguments: Vec<String>,
}

impl Arguments {
    pub(super) fn parse(tokens: &[String]) -> anyhow::Result<Arguments> {
        let mut arguments = Arguments::default();
        let mut tokens = tokens.iter().peekable();
        while let Some(token) = tokens.next() {
            let (flag, attached) =
                token.split_once('=').map_or((&**token, None), |(flag, value)| (flag, Some(value)));
            let mut value = || {
                let next = || tokens.next_if(|next| !next.starts_with("--")).map(String::as_str);
                attached.or_else(next).map(str::to_owned).with_context(|| format!("{flag} requires a value"))
            };
            match flag {
                "--arch" => {
                    arguments.arch = Some(
                        Arch::parse(value()?.trim_end_matches("v0").trim_end_matches("-strict"))
                            .map_err(anyhow::Error::msg)?,
                    )
                }
                "-o" => arguments.output = Some(value()?.into()),
                "-O0" | "-O1" | "-O2" | "-O3" => arguments.level = flag[2..].parse().ok(),
                "--print-output" => arguments.prints_stir = true,
                "--emit-asm" => arguments.prints_assembly = true,
                "--preserve-symbolic-regs" => arguments.dialect.keeps_register_names = true,
                "--preserve-comments" => arguments.dialect.keeps_comments = true,
                "--from-label" => arguments.from_label = Some(value()?),
                "--to-label" => arguments.to_label = Some(value()?),
                "--to-after-branch-to" => arguments.to_after_branch_to = Some(value()?),
                "--debug-pass" => arguments.debugged_passes.extend(value()?.split(',').map(str::to_owned)),
                "--remarks" => arguments.remarks = true,
                "--dump-passes" => arguments.dumps_passes = true,
                "--verify-each" => arguments.verifies_each = true,
                "--time-passes" => arguments.times_passes = true,
                "--merge-barrier-threshold" => {
                    let cycles: i32 =
                        value()?.parse().with_context(|| format!("{flag} requires an integer"))?;
                    arguments.barrier_threshold = (cycles != 0).then_some(cycles.max(0) as u32);
                }
                _ if REDUNDANT_FLAGS.contains(&&**token) => {}
                _ if let Some(name) = flag.strip_prefix("--") => {
                    let has_value = !IGNORED_SWITCHES.contains(&name)
                        && !name.ends_with("Pass")
                        && IGNORED_WITH_VALUE.iter().any(|start| name.starts_with(start));
                    if has_value || IGNORED_SWITCHES.contains(&name) {
                        has_value.then(value).transpose()?;
                        arguments.notices.push(format!("{flag} has no effect here"));
                    } else {
                        arguments.add_pass(name, attached)?;
                    }
                }
                _ if token.starts_with('-') && token != "-" => bail!("unknown flag {token}"),
                _ if arguments.input.as_os_str().is_empty() => arguments.input = token.into(),
                _ => bail!("expected one input file, found a second: {token}"),
            }
        }
        ensure!(!arguments.input.as_os_str().is_empty(), "no input file\n\n{}", USAGE.trim_end());
        ensure!(
            arguments.level.is_none() || arguments.passes.is_empty(),
            "-O cannot be used with named passes"
        );
        Ok(arguments)
    }

    fn add_pass(&mut self, name: &str, arguments: Option<&str>) -> anyhow::Result<()> {
        let entry = catalog::find_entry(name)?;
        let arguments =
            arguments.into_iter().flat_map(|list| list.split(',')).filter(|argument| !argument.is_empty());
        let (arguments, ignored): (Vec<&str>, Vec<&str>) =
            arguments.partition(|argument| entry.action.accepts_argument(argument));
        self.notices
            .extend(ignored.iter().map(|argument| format!("`{argument}` has no effect on {name} here")));
        let arguments = arguments.into_iter().flat_map(|list| list.split('+')).map(str::to_owned).collect();
        self.passes.push(Request { entry, arguments });
        Ok(())
    }
}

impl Request {
    pub(super) fn has_argument(&self, argument: &str) -> bool {
        self.arguments.iter().any(|given| given == argument)
    }
}
