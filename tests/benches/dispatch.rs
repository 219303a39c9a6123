//! `dispatch` beside its floors, and each of its other commands at three sizes.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use timewindow_tests::bench::{median, peak_megabytes, print_ratio, race, selected, time};
use timewindow_tests::{App, Project, Run, require, wait_until};

const SECRET: &str = "benchmark-secret";
const ZONES: [&str; 4] = [
    "UTC",
    "Europe/Berlin",
    "America/New_York",
    "Australia/Lord_Howe",
];

fn main() {
    if selected("dispatch tick") && require("curl", "apt-get install curl").is_some() {
        tick_beside_curl(27, 101);
        tick_beside_curl(1000, 21);
    }
    if selected("dispatch start-up") {
        start_up();
    }
    if selected("dispatch watch") {
        watch();
    }
    if selected("dispatch growth") {
        growth();
    }
}

/// Default settings and state on. Each tick is five minutes after the last, so every route is due.
fn tick_beside_curl(routes: usize, rounds: usize) {
    let app = App::ok();
    let project = project(&app, (0..routes).map(|_| "*/5 * * * *".to_owned()));
    let urls = (0..routes).map(|route| format!("url = \"{}/api/cron/{route}\"\n", app.url()));
    project.write("urls", String::from_iter(urls));
    let curl = || {
        let flags = "--silent --fail --parallel --parallel-immediate --parallel-max 64 --config urls --oauth2-bearer";
        project.program("curl").args(flags.split(' ')).arg(SECRET)
    };
    let mut tick = ticks(&project, SignedDuration::from_mins(5));

    let work = format!("dispatch, {routes} routes");
    print_ratio(
        &work,
        "curl --parallel",
        race(rounds, &mut tick, curl),
        1.25,
    );
    assert_eq!(app.calls().len(), 2 * rounds * routes);
    if let (Some(ours), Some(curl)) = (peak_megabytes(tick()), peak_megabytes(curl())) {
        println!(
            "{:<46} {ours:>6.1} MB (curl {curl:.1} MB)",
            work + ", peak memory"
        );
    }
}

/// On the example's 27 routes, with cursors to read.
fn start_up() {
    let app = App::ok();
    let project = Project::example("dispatch")
        .env("CRON_BASE_URL", app.url())
        .env("CRON_SECRET", SECRET);
    time(project.command("dispatch").arg(format!(
        "--at={}",
        Timestamp::now() - SignedDuration::from_mins(187)
    )));
    for line in ["dispatch --dry-run", "dispatch check"] {
        let times = race(
            301,
            || project.command(line),
            || project.program("/bin/true"),
        );
        print_ratio(line, "/bin/true", times, 6.0);
    }
}

/// From a slot to its call's arrival, the durable write before the call included.
fn watch() {
    const SLOTS: usize = 15;
    for routes in [1, 27] {
        let app = App::ok();
        let project = project(&app, (0..routes).map(|_| "@every 1s".to_owned()));
        let _watch = project.command("dispatch watch").spawn();
        // The first calls catch up on slots from before the start.
        std::thread::sleep(Duration::from_secs(SLOTS as u64 + 1));
        wait_until("the slots have passed", || {
            (SLOTS + 1) * routes <= app.calls().len()
        });
        let lateness = |call: &timewindow_tests::Call| {
            call.at
                .duration_since(call.header("x-cron-slot").parse().unwrap())
                .unsigned_abs()
        };
        let mut late = Vec::from_iter(app.calls()[routes..].iter().map(lateness));
        late.sort();
        let (work, middle, worst) = (
            format!("dispatch watch, {routes} due, slot to call"),
            late[late.len() / 2],
            late[late.len() - 1],
        );
        println!("{work:<46} {middle:>9.2?} at the median, {worst:.2?} at worst");
    }
}

/// Random schedules in four zones, a tenth of them mirrored.
fn growth() {
    let app = App::ok();
    let mut rows = [
        "check",
        "--dry-run",
        "tick",
        "status",
        "simulate",
        "simulate, longer",
        "init",
    ]
    .map(|name| (name, Vec::new()));
    for size in [1, 10, 100] {
        let mut rng = fastrand::Rng::with_seed(size);
        let schedules = Vec::from_iter((0..50 * size).map(|_| random_schedule(&mut rng)));
        let project = project(&app, schedules.iter().cloned());
        let jobs = schedules.iter().enumerate().step_by(10).map(|(route, schedule)| {
            let (zone, schedule) = schedule["CRON_TZ=".len()..].split_once(' ').unwrap();
            (route.to_string(), serde_json::json!({ "path": format!("/api/cron/{route}"), "schedule": schedule, "timezone": zone }))
        });
        let vercel =
            serde_json::json!({ "schedules": serde_json::Map::from_iter(jobs) }).to_string();
        project.write("vercel.json", &vercel);
        let example = Project::example("dispatch");

        let times = [
            median(9, || project.command("dispatch check")),
            median(9, || {
                project
                    .command("dispatch --dry-run")
                    .env("CRON_SINCE", "2024-01-01T00:00Z")
            }),
            median(9, ticks(&project, SignedDuration::from_mins(209))),
            median(9, || project.command("dispatch status --grace 5000w")),
            median(9, || project.command("dispatch simulate")),
            median(9, || {
                example.command(&format!("dispatch simulate --for {}d", 14 * size))
            }),
            median(9, || {
                let _ = std::fs::remove_file(project.path("new.toml"));
                project.command("dispatch init --no-workflow -c new.toml")
            }),
        ];
        rows.iter_mut()
            .zip(times)
            .for_each(|((_, row), time)| row.push(format!("{time:>9.2?}")));
    }
    println!(
        "{:<46} {:>9} {:>9} {:>9}",
        "dispatch: 50 routes or 14 days, times", 1, 10, 100
    );
    for (name, row) in rows {
        println!("  {name:<44} {}", row.join(" "));
    }
}

fn random_schedule(rng: &mut fastrand::Rng) -> String {
    let (minute, hour) = (rng.u8(..60), rng.u8(..24));
    let expression = match rng.u8(..5) {
        0 => format!("*/{} * * * *", [2, 5, 10, 15, 30][rng.usize(..5)]),
        1 => format!("{minute} {}-{} * * 1-5", rng.u8(..12), rng.u8(12..24)),
        2 => format!("{minute} {hour} * * *"),
        3 => format!("{minute} {hour} * * {}", rng.u8(..7)),
        _ => format!("{minute} {hour} {} * *", rng.u8(1..=31)),
    };
    format!("CRON_TZ={} {expression}", ZONES[rng.usize(..ZONES.len())])
}

fn project(app: &App, schedules: impl Iterator<Item = String>) -> Project {
    let lines = schedules
        .enumerate()
        .map(|(route, schedule)| format!("\"/api/cron/{route}\" = \"{schedule}\"\n"));
    let config = format!("[routes]\n{}", String::from_iter(lines));
    Project::new(&[("dispatch.toml", &config)])
        .env("CRON_BASE_URL", app.url())
        .env("CRON_SECRET", SECRET)
}

/// Makes one tick after another, `gap` apart.
fn ticks(project: &Project, gap: SignedDuration) -> impl FnMut() -> Run {
    let mut now: Timestamp = "2025-01-01T00:01Z".parse().unwrap();
    move || {
        now += gap;
        project.command(&format!("dispatch --at {now}"))
    }
}
