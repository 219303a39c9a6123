//! `bundle` beside a floor for the same work, with default settings and state on.
//!
//! Filters: `spawn`, `relay`, `line`, `check`, `growth`, `latency`, `idle`, `crowd`.

use std::io::{BufWriter, Write};
use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;
use timewindow_tests::bench::{
    lateness, median, megabytes, peak_megabytes, print_idle, print_lateness, print_ratio, race,
    selected, spread, verdict,
};
use timewindow_tests::{Project, Run, Running, Signal, binary};

const OUTPUT_BYTES: usize = 200_000_000;

fn main() {
    let benchmarks: [(&str, fn()); 8] = [
        ("spawn", spawn),
        ("relay", relay),
        ("line", line),
        ("check", check),
        ("growth", growth),
        ("latency", latency),
        ("idle", idle),
        ("crowd", crowd),
    ];
    for (name, benchmark) in benchmarks {
        if selected(&format!("bundle {name}")) {
            benchmark();
        }
    }
}

fn shell(project: &Project, script: &str) -> Run {
    project
        .program("sh")
        .args(["-c", script])
        .arg(binary("bundle"))
}

fn print_peak(work: &str, run: Run, target: Option<f64>) {
    let Some(peak) = peak_megabytes(run) else {
        return println!("{work:<46} peak memory needs GNU time");
    };
    let verdict = target.map(|target| {
        format!(
            "; at most {target} MB: {}",
            if peak <= target { "met" } else { "MISSED" }
        )
    });
    println!(
        "{work:<46} {peak:>6.1} MB at its peak{}",
        verdict.unwrap_or_default()
    );
}

fn spawn() {
    for (form, command) in [
        ("list", "['/bin/true']"),
        ("string", "'/bin/true'"),
        (
            "list, with cwd and PATH",
            "['true']\ncwd = '/'\nenv = { PATH = '/usr/bin:/bin' }",
        ),
    ] {
        let config =
            String::from_iter((0..200).map(|n| format!("[sections.s{n}]\ncommand = {command}\n")));
        let project = Project::new(&[("bundle.toml", &config)]);
        let floor = "i=0; while [ $i -lt 200 ]; do /bin/true; i=$((i + 1)); done";
        let work = format!("bundle, 200 × /bin/true as a {form}");
        print_ratio(
            &work,
            "shell loop",
            race(
                21,
                || project.command("bundle run"),
                || shell(&project, floor),
            ),
            2.0,
        );
        print_peak(&work, project.command("bundle run"), None);
    }
}

/// A project whose one section prints `bytes` of what `line` makes.
fn printing(bytes: usize, mut line: impl FnMut(&mut fastrand::Rng) -> String) -> Project {
    let project = Project::new(&[(
        "bundle.toml",
        "[sections.export]\ncommand = ['cat', 'output']",
    )]);
    let mut file = BufWriter::new(fs::File::create(project.path("output")).unwrap());
    let (mut random, mut written) = (fastrand::Rng::with_seed(1), 0);
    while written < bytes {
        let line = line(&mut random);
        file.write_all(line.as_bytes()).unwrap();
        written += line.len();
    }
    file.into_inner().unwrap().sync_all().unwrap();
    project
}

/// The floor is `cat` in the runner's place, between the same child and the same reader.
fn race_cat(work: &str, project: &Project) {
    for (into, reader) in [("", ""), (", piped", " | cat")] {
        let [ours, floor] =
            ["\"$0\" run", "cat output | cat"].map(|relay| format!("{relay}{reader}"));
        print_ratio(
            &format!("{work}{into}"),
            "cat",
            race(7, || shell(project, &ours), || shell(project, &floor)),
            2.0,
        );
    }
}

fn relay() {
    let log = |mark: &'static str| {
        move |random: &mut fastrand::Rng| {
            let words = "fetched upstream page with status ok ".repeat(3);
            format!(
                "2026-06-01T12:00:00Z {mark} #{} {}\n",
                random.u32(..),
                &words[..random.usize(10..100)]
            )
        }
    };
    let project = printing(OUTPUT_BYTES, log("INFO"));
    race_cat("bundle, 200 MB of lines", &project);
    print_peak(
        "bundle, 200 MB of lines",
        project.command("bundle run"),
        Some(16.0),
    );
    let project = project
        .env("GITHUB_TOKEN", "ghs_0123456789abcdefghij")
        .env("PGPASSWORD", "t0p/secret+value")
        .env("CRON_SECRET", "e3b0c44298fc1c14");
    race_cat("bundle, the same with three secrets", &project);
    let mut random = fastrand::Rng::with_seed(2);
    let project = (3..20).fold(project, |project, n| {
        let token = String::from_iter((0..32).map(|_| random.alphanumeric()));
        project.env(
            format!("TOKEN_{n}"),
            ["sk_live_", ""][n % 2].to_owned() + &token,
        )
    });
    race_cat("bundle, the same with 20 secrets", &project);
    project.write(
        "bundle.toml",
        "[sections.export]\ncommand = ['cat', 'output']\noutput = 'raw'",
    );
    race_cat("bundle, the same, raw", &project);
    race_cat(
        "bundle, 200 MB of lines, not ASCII",
        &printing(OUTPUT_BYTES, log("✓ naïve")),
    );
    race_cat(
        "bundle, 200 MB of lines, in colour",
        &printing(OUTPUT_BYTES, log("\x1b[32mINFO\x1b[0m")),
    );
}

/// Linear would be ten times the time for ten times the line.
fn line() {
    let [short, long] =
        [OUTPUT_BYTES / 10, OUTPUT_BYTES].map(|bytes| printing(bytes, |_| "x".repeat(1000)));
    let times = race(
        7,
        || long.command("bundle run"),
        || short.command("bundle run"),
    );
    print_ratio("bundle, one 200 MB line", "one of 20 MB", times, 12.0);
    print_peak(
        "bundle, one 200 MB line",
        long.command("bundle run"),
        Some(16.0),
    );
}

fn check() {
    let project = Project::example("bundle");
    let times = race(
        201,
        || project.command("bundle check"),
        || project.program("/bin/true"),
    );
    print_ratio("bundle check", "/bin/true", times, 6.0);
}

/// Each command at a usual size, and at ten and a hundred times that.
fn growth() {
    let projects = [20, 200, 2000].map(|size| {
        let section = |n: usize| {
            let cadence = match n % 3 {
                0 => format!("schedule = '{} 3 1 * *'\ntimezone = 'Europe/Berlin'", n % 60),
                _ => format!("interval = '{}h'", 1 + n % 48),
            };
            let needs = if n.is_multiple_of(5) { String::new() } else { format!("'s{}'", n - 1) };
            format!("[sections.s{n}]\ncommand = ['/bin/true']\ntimeout = '{}s'\n{cadence}\ndepends_on = [{needs}]\n", 10 + n % 400)
        };
        let config = format!("budget = '570s'\ntick = '5m'\n{}", String::from_iter((0..size).map(section)));
        let project = Project::new(&[("bundle.toml", &config)]);
        for file in 0..size {
            project.write(&format!("repository/{}/b{file}.toml", file % 10), String::from_iter((0..5).map(section)));
        }
        project
    });
    println!(
        "{:<46} {:>9} {:>9} {:>9}",
        "bundle, by sections or files", 20, 200, 2000
    );
    for command in [
        "run --force",
        "run",
        "run --dry-run",
        "status",
        "check",
        "check repository",
        "simulate --for 1d",
        "simulate --for 1d --durations worst",
    ] {
        let [small, medium, large] = projects
            .each_ref()
            .map(|project| median(3, || project.command(&format!("bundle {command}"))));
        println!("  {command:<44} {small:>9.2?} {medium:>9.2?} {large:>9.2?}");
    }
}

/// `bundle watch` on `count` sections that run `/bin/true`, each at the `cadence` for its number.
fn watching(count: usize, cadence: impl Fn(usize) -> String) -> (Project, Running) {
    let section = |n| format!("[sections.s{n}]\ncommand = ['/bin/true']\n{}\n", cadence(n));
    let config = format!(
        "tick = '5m'\n{}",
        String::from_iter((0..count).map(section))
    );
    let project = Project::new(&[("bundle.toml", &config)]).env("CI", "true");
    // On CI no state is taken to last, so one that outlasts a tick has nothing to catch up.
    let mut watch = project.command("bundle watch --for 1h").spawn();
    watch.wait_for("watching");
    (project, watch)
}

fn history(project: &Project, watch: Running) -> Vec<Value> {
    watch.signal(Signal::TERM);
    // It exits 143 if the signal keeps a section from starting.
    watch.wait();
    let history = project.run("bundle history --json --limit 1000000").json();
    history["runs"].as_array().unwrap().clone()
}

/// From a slot to its run's start as recorded, and to the child's own first look at the clock.
fn latency() {
    let (project, watch) = watching(1, |_| "schedule = '@every 100ms'".to_owned());
    thread::sleep(Duration::from_secs(10));
    let runs = history(&project, watch);
    print_lateness(
        "bundle watch, slot to start, median",
        runs.iter().map(lateness),
    );

    // The start is durable by the time that the child reads the clock.
    let config = "[sections.clock]\ncommand = ['date', '+at %N']\nschedule = '@every 100ms'";
    let output = Project::new(&[("bundle.toml", config)]).run("bundle watch --for 10s");
    let readings = output
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("[clock] at "));
    let late =
        readings.map(|nanos| Duration::from_nanos(nanos.parse::<u64>().unwrap() % 100_000_000));
    print_lateness("bundle watch, slot to a running `date`, median", late);
}

fn idle() {
    let cadences = [
        "schedule = '0 2 1 1 *'\ntimezone = 'Europe/Berlin'",
        "interval = '1d'",
    ];
    let (_project, watch) = watching(30, |n| cadences[n % 2].to_owned());
    print_idle("bundle watch, idle after 15 runs", &watch, 11.0);
}

/// 10,000 sections, each with a period of its own between 10 and 20 seconds.
fn crowd() {
    let (project, watch) = watching(10_000, |n| format!("schedule = '@every {}ms'", 10_000 + n));
    thread::sleep(Duration::from_secs(30));
    let peak = megabytes(&watch, "VmHWM:");
    let runs = history(&project, watch);
    let missed = |run: &Value| run["firings"].as_u64().unwrap() - u64::from(run["outcome"] == "ok");
    let missed: u64 = runs.iter().map(missed).sum();
    let (median, worst) = spread(runs.iter().map(lateness));
    println!(
        "{:<46} {} slots in 30s, {median:.2?} late (99%: {worst:.2?}), {peak:.0} MB; {missed} missed: {}",
        "bundle watch, 10,000 sections",
        runs.len(),
        verdict(missed == 0 && 10_000 <= runs.len()),
    );
}
