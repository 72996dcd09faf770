//! The `nodegraft` command.

fn main() -> std::process::ExitCode {
    nodegraft::run()
}
