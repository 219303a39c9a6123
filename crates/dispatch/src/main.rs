//! The `dispatch` command.

fn main() -> std::process::ExitCode {
    timewindow_dispatch::main()
}
