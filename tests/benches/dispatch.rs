//! `dispatch` beside its floors, and each of its other commands at three sizes.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use timewindow_tests::bench::{median, peak_megabytes, print_ratio, race, selected, time};
use timewindow_tests::{App, Ca, Project, Run, free_port, require, wait_until};

const SECRET: &str = "benchmark-secret";
const ROUND_TRIP: Duration = Duration::from_millis(20);
const ZONES: [&str; 4] = [
    "UTC",
    "Europe/Berlin",
    "America/New_York",
    "Australia/Lord_Howe",
];

fn main() {
    if selected("dispatch tick") && require("curl", "apt-get install curl").is_some() {
        tick_beside_curl(27, 101, 0.8);
        tick_beside_curl(1000, 21, 1.0);
        tick_over_http2(27, 31, 0.8);
        tick_over_http2(1000, 11, 1.0);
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
fn tick_beside_curl(routes: usize, rounds: usize, target: f64) {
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
        target,
    );
    assert_eq!(app.calls().len(), 2 * rounds * routes);
    if let (Some(ours), Some(curl)) = (peak_megabytes(tick()), peak_megabytes(curl())) {
        println!(
            "{:<46} {ours:>6.1} MB (curl {curl:.1} MB)",
            work + ", peak memory"
        );
    }
}

/// What users have: TLS, HTTP/2 and a distant server. curl too shares one connection.
fn tick_over_http2(routes: usize, rounds: usize, target: f64) {
    let Some(nginx) = require("nginx", "apt-get install nginx-light") else {
        return;
    };
    let (ca, port) = (Ca::for_loopback(), free_port());
    let origin = format!("https://127.0.0.1:{}", far_away(port));
    let project = project(&App::ok(), (0..routes).map(|_| "*/5 * * * *".to_owned()))
        .env("CRON_BASE_URL", &origin)
        .env("SSL_CERT_FILE", ca.root());
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let folders = folders
        .map(|kind| format!("{kind}_temp_path temp;"))
        .concat();
    let (certificate, key) = (ca.certificate(), ca.key());
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
         http {{ access_log off; keepalive_requests 100000; {folders}
           server {{
             listen 127.0.0.1:{port} ssl http2; ssl_protocols TLSv1.3;
             ssl_certificate {certificate:?}; ssl_certificate_key {key:?}; return 200 ok;
           }}
         }}"
    );
    project.write("nginx.conf", config);
    let server = project
        .program(nginx)
        .args(["-e", "stderr", "-c", "nginx.conf", "-p"]);
    let _server = server.arg(project.folder()).spawn();
    wait_until("nginx listens", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });

    let urls = (0..routes).map(|route| format!("url = \"{origin}/api/cron/{route}\"\n"));
    project.write("urls", String::from_iter(urls));
    let curl = || {
        let flags =
            "--silent --fail --http2 --parallel --parallel-max 64 --config urls --oauth2-bearer";
        let curl = project.program("curl").args(flags.split(' ')).arg(SECRET);
        curl.arg("--cacert").arg(ca.root())
    };
    let mut tick = ticks(&project, SignedDuration::from_mins(5));
    let work = format!("dispatch, {routes} routes, HTTP/2 at 20 ms");
    print_ratio(
        &work,
        "curl --parallel --http2",
        race(rounds, &mut tick, curl),
        target,
    );
    if let Some(ours) = peak_megabytes(tick()) {
        println!("{:<46} {ours:>6.1} MB", "  peak memory");
    }
}

/// A port that leads to `target` over a line with a [`ROUND_TRIP`], which TCP's handshake pays too.
fn far_away(target: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let opens = Instant::now() + ROUND_TRIP;
            let server = TcpStream::connect(("127.0.0.1", target)).unwrap();
            carry(
                client.try_clone().unwrap(),
                server.try_clone().unwrap(),
                opens,
            );
            carry(server, client, opens);
        }
    });
    port
}

/// Delays each piece by itself, so that pieces overlap as they do on a wire.
fn carry(mut from: TcpStream, mut to: TcpStream, opens: Instant) {
    let (sender, pieces) = mpsc::channel();
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let arrives = Instant::now().max(opens) + ROUND_TRIP / 2;
            let _ = sender.send((arrives, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (arrives, piece) in pieces {
            thread::sleep(arrives.saturating_duration_since(Instant::now()));
            to.write_all(&piece)?;
        }
        to.shutdown(Shutdown::Write)
    });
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
