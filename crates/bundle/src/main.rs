//! The `bundle` command.

fn main() -> std::process::ExitCode {
    timewindow_bundle::main()
}
