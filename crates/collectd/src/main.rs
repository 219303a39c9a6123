//! The `collectd` command.

fn main() -> std::process::ExitCode {
    timewindow_collectd::main()
}
