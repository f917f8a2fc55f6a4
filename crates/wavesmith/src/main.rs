//! The `wavesmith` command.

fn main() -> std::process::ExitCode {
    wavesmith::cli::run(std::env::args_os().collect()).into()
}
