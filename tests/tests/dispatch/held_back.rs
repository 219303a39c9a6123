//! Routes that are switched off or paused.

use serde_json::json;
use timewindow_tests::{App, Reply};

use crate::rig::{Rig, assert_route, at};

const DAILY: &str = "mirror = false\n[routes.'/a']\nschedule = '0 3 * * *'";

#[test]
fn a_replay_calls_no_route_that_is_switched_off_or_paused() {
    let rig = Rig::new(&format!("{DAILY}\nenabled = false"));
    let replay = || rig.command("04:00").arg(format!("--since={}", at("00:00")));
    let output = replay().output().exits(0);
    assert_route(&output, "/a", json!({ "status": "disabled" }));
    replay().arg("--route=/a").output().exits(1);

    rig.project.write("dispatch.toml", DAILY);
    rig.project.run("dispatch pause /a").exits(0);
    replay().arg("--route=/a").output().exits(1);
    assert!(rig.called().is_empty());
}

#[test]
fn a_loss_pages_nobody_while_its_route_is_switched_off() {
    let pings = App::ok();
    let config = format!("ping_url.success = '{}'\n{DAILY}", pings.url());
    let rig = Rig::answering(&config, |_| Reply::status(500));
    rig.tick("03:01").exits(1);
    let off = format!("{config}\nenabled = false\nping_url = '${{UNSET}}'");
    rig.project.write("dispatch.toml", off);
    let output = rig.tick("04:00").exits(0);
    assert_route(&output, "/a", json!({ "still_lost": 0 }));
    assert_eq!(pings.take_calls().len(), 1);
    let status = rig.project.run("dispatch status").exits(0);
    status.never_says("dispatch retry");

    rig.project.write("dispatch.toml", &config);
    let output = rig.tick("05:00").exits(0);
    assert_route(&output, "/a", json!({ "still_lost": 1 }));
    assert!(pings.calls().is_empty());
}

#[test]
fn a_pause_that_cuts_another_short_says_so() {
    let rig = Rig::new(DAILY);
    rig.tick("04:00").exits(0);
    let pause = |flags| rig.project.run(&format!("dispatch pause {flags}")).exits(0);
    pause("--for 1h").never_says("sooner");
    pause("/a").never_says("sooner");
    pause("--for 1h").says("sooner");
}
