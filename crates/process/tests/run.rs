//! Real children, signals and pipes.

use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, kill_process, test_kill_process};
use timewindow_process::{
    Capture, Deadline, Ending, Leftovers, Outcome, Program, Signal, Sink, Stopper, Stream, run,
};
use tokio::task::JoinSet;

/// Longer than any test; a child that sleeps this long has to be ended.
const LONG: Duration = Duration::from_secs(600);
const SHORT: Duration = Duration::from_millis(300);

async fn shell(line: &str, deadline: Deadline, stopper: &Stopper, sink: &mut impl Sink) -> Outcome {
    shell_with(Leftovers::Wait, line, deadline, stopper, sink).await
}

async fn shell_with(
    leftovers: Leftovers,
    line: &str,
    deadline: Deadline,
    stopper: &Stopper,
    sink: &mut impl Sink,
) -> Outcome {
    let mut command = Command::new("sh");
    command.args(["-c", line]);
    let run = run(command, leftovers, deadline, stopper, sink);
    let run = tokio::time::timeout(Duration::from_secs(60), run);
    run.await.expect("the run ends").expect("the shell starts")
}

async fn capture(line: &str, limit: usize) -> (Outcome, Capture) {
    let mut output = Capture::new(limit, 4);
    let outcome = shell(
        line,
        Deadline::after(LONG, LONG),
        &Stopper::new(),
        &mut output,
    )
    .await;
    (outcome, output)
}

fn pid(printed: &[u8]) -> Pid {
    let line = String::from_utf8_lossy(printed)
        .lines()
        .next()
        .and_then(|line| line.parse().ok());
    line.and_then(Pid::from_raw).expect("a process id")
}

fn is_gone(printed: &[u8]) -> bool {
    // Whether a zombie is reaped depends on the machine's PID 1.
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid(printed).as_raw_pid()));
    test_kill_process(pid(printed)).is_err() || stat.is_ok_and(|stat| stat.contains(") Z "))
}

/// Sends `signals` when the child first prints, which it does once its traps are set.
struct StopOnOutput {
    stopper: Stopper,
    signals: Vec<Signal>,
    printed: Vec<u8>,
}

impl Sink for StopOnOutput {
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        if stream == Stream::Stdout {
            self.printed.extend_from_slice(bytes);
        }
        self.signals
            .drain(..)
            .for_each(|signal| self.stopper.stop(signal));
        ControlFlow::Continue(())
    }
}

async fn stop(line: &str, signals: &[Signal], grace: Duration) -> (Outcome, Vec<u8>) {
    let stopper = Stopper::new();
    let mut sink = StopOnOutput {
        stopper: stopper.clone(),
        signals: signals.into(),
        printed: Vec::new(),
    };
    let outcome = shell(line, Deadline::after(LONG, grace), &stopper, &mut sink).await;
    (outcome, sink.printed)
}

/// Never has room.
#[derive(Default)]
struct Stalled {
    written: usize,
    told: Option<Ending>,
}

impl Sink for Stalled {
    async fn ready(&mut self) {
        std::future::pending().await
    }

    fn write(&mut self, _: Stream, bytes: &[u8]) -> ControlFlow<()> {
        self.written += bytes.len();
        ControlFlow::Continue(())
    }

    fn ending(&mut self, why: Ending) {
        self.told = Some(why);
    }
}

#[tokio::test]
async fn a_code_a_signal_and_a_failed_start_are_told_apart() {
    assert_eq!(capture("exit 75", 0).await.0.ending, Ending::Exited(75));
    assert_eq!(
        capture("kill -9 $$", 0).await.0.ending,
        Ending::Signalled(9)
    );
    for words in [vec!["/no/such/program".to_owned()], vec![]] {
        let (command, deadline) = (
            Program {
                words,
                leftovers: Leftovers::Wait,
            }
            .command(),
            Deadline::after(LONG, LONG),
        );
        let result = run(
            command,
            Leftovers::Wait,
            deadline,
            &Stopper::new(),
            &mut Stalled::default(),
        )
        .await;
        assert_eq!(result.unwrap_err().kind(), std::io::ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn children_start_in_their_folders_while_this_process_stays_in_its_own() {
    let here = std::env::current_dir().unwrap();
    let (starting, done) = std::sync::mpsc::channel::<()>();
    let watcher = std::thread::spawn(move || {
        while done.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
            assert_eq!(std::env::current_dir().unwrap(), here);
        }
    });
    for (folder, file) in [("src", "lib.rs"), ("tests", "run.rs"), (".", "src")].repeat(40) {
        let mut command = Command::new("test");
        command.args(["-e", file]).current_dir(folder);
        let (deadline, stopper) = (Deadline::after(LONG, LONG), Stopper::new());
        let mut output = Capture::new(0, 0);
        let outcome = run(command, Leftovers::Wait, deadline, &stopper, &mut output).await;
        assert_eq!(outcome.unwrap().ending, Ending::Exited(0));
    }
    drop(starting);
    watcher.join().unwrap();
}

#[tokio::test]
async fn the_streams_stay_apart_and_stdin_is_empty() {
    let (outcome, output) = capture("cat; echo out; echo error >&2", 100).await;
    assert_eq!(
        (&output.stdout[..], &output.stderr[..]),
        (&b"out\n"[..], &b"ror\n"[..])
    );
    assert!(output.stderr_cut);
    assert!(!outcome.leftovers && !outcome.killed);
}

#[tokio::test]
async fn output_at_the_limit_is_kept_and_one_byte_more_is_refused() {
    let (outcome, output) = capture("head -c 300000 /dev/zero", 300_000).await;
    assert_eq!(
        (outcome.ending, output.stdout.len()),
        (Ending::Exited(0), 300_000)
    );
    assert_eq!(
        capture("head -c 300001 /dev/zero", 300_000).await.0.ending,
        Ending::Refused
    );
    assert_eq!(capture("yes", 300_000).await.0.ending, Ending::Refused);
}

#[tokio::test]
async fn a_leftover_that_holds_the_pipes_is_ended_on_request() {
    for line in ["sleep 600 & echo $!", "trap '' TERM; sleep 600 & echo $!"] {
        let (mut output, deadline) = (Capture::new(100, 0), Deadline::after(LONG, LONG));
        let outcome = shell_with(
            Leftovers::Kill,
            line,
            deadline,
            &Stopper::new(),
            &mut output,
        )
        .await;
        assert_eq!(
            (outcome.ending, outcome.leftovers),
            (Ending::Exited(0), true)
        );
        until(|| is_gone(&output.stdout)).await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_daemon_is_reported_and_not_waited_for() {
    let line = "echo $(setsid sh -c 'echo $$; exec sleep 600 >&2' &)";
    let (outcome, output) = capture(line, 100).await;
    kill_process(pid(&output.stdout), Signal::KILL).unwrap();
    assert_eq!(
        (outcome.ending, outcome.held_pipes),
        (Ending::Exited(0), true)
    );
}

#[tokio::test]
async fn a_stalled_sink_holds_the_child_back_but_not_the_deadline() {
    let mut sink = Stalled::default();
    let outcome = shell(
        "yes",
        Deadline::after(SHORT, LONG),
        &Stopper::new(),
        &mut sink,
    )
    .await;
    assert_eq!(
        (outcome.ending, sink.told),
        (Ending::TimedOut, Some(Ending::TimedOut))
    );
    assert!(sink.written <= 1 << 20, "{} bytes", sink.written);
}

#[tokio::test]
async fn what_a_finished_child_left_in_its_pipes_reaches_a_stalled_sink() {
    let mut sink = Stalled::default();
    let line = "printf abc; printf de >&2";
    let outcome = shell(
        line,
        Deadline::after(LONG, LONG),
        &Stopper::new(),
        &mut sink,
    )
    .await;
    assert_eq!(
        (outcome.ending, sink.written, sink.told),
        (Ending::Exited(0), 5, None)
    );
}

#[tokio::test]
async fn a_stopped_child_still_times_out_without_its_grace() {
    let deadline = Deadline::after(SHORT, LONG);
    let outcome = shell(
        "kill -STOP $$",
        deadline,
        &Stopper::new(),
        &mut Stalled::default(),
    )
    .await;
    assert_eq!((outcome.ending, outcome.killed), (Ending::TimedOut, false));
}

#[tokio::test]
async fn the_grace_is_for_the_whole_group_not_only_its_leader() {
    let line =
        "(trap 'sleep 0.3; echo tidied; exit' TERM; echo up; while :; do sleep 0.05; done) & wait";
    let (outcome, printed) = stop(line, &[Signal::TERM], LONG).await;
    assert_eq!(
        (outcome.ending, outcome.killed),
        (Ending::Stopped(Signal::TERM), false)
    );
    assert_eq!(printed, b"up\ntidied\n");
}

#[tokio::test]
async fn sigkill_ends_the_grace_and_a_second_stop_skips_it() {
    let line = "trap '' TERM; sleep 600 & echo $!; wait";
    for (signals, grace) in [(&[Signal::TERM][..], SHORT), (&[Signal::TERM; 2], LONG)] {
        let (outcome, printed) = stop(line, signals, grace).await;
        assert!(outcome.killed);
        until(|| is_gone(&printed)).await;
    }
}

#[tokio::test]
async fn the_signal_itself_is_passed_on_and_jobs_that_ignore_it_get_sigterm() {
    let line = "trap '' USR1; sleep 600 & trap 'echo caught; exit' USR1; echo $!; wait";
    let (outcome, printed) = stop(line, &[Signal::USR1], LONG).await;
    assert_eq!(
        (outcome.ending, outcome.killed),
        (Ending::Stopped(Signal::USR1), false)
    );
    assert!(printed.ends_with(b"caught\n") && is_gone(&printed));
}

#[tokio::test]
async fn dropping_the_future_kills_every_process() {
    let printed = Stopper::new();
    let mut sink = StopOnOutput {
        stopper: printed.clone(),
        signals: vec![Signal::TERM],
        printed: Vec::new(),
    };
    let unused = Stopper::new();
    tokio::select! {
        _ = shell("timeout 600 sh -c 'echo $$; exec sleep 600' & wait", Deadline::after(LONG, LONG), &unused, &mut sink) => panic!("ended"),
        _ = printed.stopped() => {}
    }
    until(|| is_gone(&sink.printed)).await;
}

#[tokio::test]
async fn every_child_keeps_its_own_status_among_orphans() {
    let mut runs = JoinSet::new();
    for code in 0..100 {
        runs.spawn(async move {
            let (outcome, _) = capture(&format!("(exit 200 &) ; exit {code}"), 0).await;
            assert_eq!(outcome.ending, Ending::Exited(code));
        });
    }
    runs.join_all().await;
}

#[tokio::test]
async fn the_programs_other_children_keep_their_statuses() {
    let mut other = Command::new("sh").args(["-c", "exit 7"]).spawn().unwrap();
    until(|| is_gone(other.id().to_string().as_bytes())).await;
    capture("true &", 0).await;
    assert_eq!(other.wait().unwrap().code(), Some(7));
}

#[tokio::test]
async fn a_chain_of_processes_that_each_fork_and_exit_is_followed_to_its_end() {
    let line = "hop() { if [ $1 = 0 ]; then echo end; else hop $(($1 - 1)) & fi; }; hop 200";
    let (outcome, output) = capture(line, 100).await;
    assert!(outcome.ended_by_itself());
    assert_eq!(output.stdout, b"end\n");
}

async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait)
        .await
        .expect("the condition comes true");
}
