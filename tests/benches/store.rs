//! A tick that finds everything fresh, over a link with a 20 ms round trip.

use std::time::Duration;

use jiff::Timestamp;
use timewindow_tests::{Fault, Project, Proxy, Redis, Upstash, bench};

const ROUND_TRIP: Duration = Duration::from_millis(20);

fn main() {
    let Some(redis) = Redis::start() else { return };
    let upstash = Upstash::start(&redis);
    let [to_redis, to_upstash] = [redis.port(), upstash.app.port()]
        .map(|port| Proxy::start(port, |_| Fault::Slow(ROUND_TRIP)));
    let stores = [
        (
            "Redis",
            vec![("TIMEWINDOW_STATE", Redis::url_at(to_redis.port()))],
        ),
        (
            "the Upstash stand-in",
            Upstash::variables_at(to_upstash.port()),
        ),
    ];
    for sections in [200, 2000] {
        let project = fresh_bundle(&redis, sections);
        for (store, variables) in &stores {
            let work = format!("store: {sections} fresh sections on {store}");
            if bench::selected(&work) {
                let took =
                    bench::median(15, || project.command("bundle run").envs(variables.clone()));
                println!(
                    "{work:<52} {took:>9.1?} = {:.1} round trips",
                    took.div_duration_f64(ROUND_TRIP)
                );
            }
        }
    }
}

/// Each section would fail if it ran.
fn fresh_bundle(redis: &Redis, sections: usize) -> Project {
    let published = format!(r#"{{"fetchedAt":{}}}"#, Timestamp::now().as_millisecond());
    let mut config = "[sections]\n".to_owned();
    for n in 0..sections {
        redis.run::<()>(&["SET", &format!("key{n}"), &published]);
        config +=
            &format!("s{n} = {{ command = 'false', interval = '1d', freshness_key = 'key{n}' }}\n");
    }
    Project::new(&[("bundle.toml", &config)])
}
