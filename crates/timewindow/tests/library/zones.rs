//! Looking zones up by name.

use timewindow::Zone;

use crate::support::at;

#[test]
fn the_hosts_zone_and_zone_files_play_no_part() {
    // The only zone file on this "host" claims that US/Eastern is UTC.
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/zoneinfo");
    let file = [
        &b"TZif"[..],
        &[0; 32],
        &[0, 0, 0, 1, 0, 0, 0, 4],
        &[0; 6],
        b"UTC\0",
    ]
    .concat();
    assert!(jiff::tz::TimeZone::tzif("US/Eastern", &file).is_ok());
    std::fs::create_dir_all(format!("{folder}/US")).unwrap();
    std::fs::write(format!("{folder}/US/Eastern"), file).unwrap();

    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "zones::links_case_and_padding_resolve"])
        .envs([("TZDIR", folder), ("TZ", "JST-9")])
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("1 passed"),
        "{output:?}"
    );
}

#[test]
fn links_case_and_padding_resolve() {
    let zone: Zone = " us/EASTERN\n".parse().unwrap();
    assert_eq!(format!("{zone:?}"), "Zone(US/Eastern)");
    assert_eq!(zone.local(at("2026-07-01T12:00Z")).hour(), 8);
    assert_eq!(Zone::default().local(at("2026-07-01T12:00Z")).hour(), 12);
    assert!(!zone.is_utc() && zone != Zone::utc());
    for name in ["UTC", "utc", "Etc/UTC"] {
        assert!(Zone::named(name).unwrap().is_utc());
    }
}

#[test]
fn an_unknown_zone_is_never_utc() {
    for name in [
        "",
        "Mars/Olympus",
        "Etc/Unknown",
        "local",
        "+02:00",
        "CEST",
        "../../etc/localtime",
    ] {
        assert_eq!(Zone::named(name).unwrap_err().name, name);
    }
}

#[test]
fn a_city_suggests_its_zone() {
    let message = |name| Zone::named(name).unwrap_err().to_string();
    assert_eq!(
        message("new york"),
        "unknown time zone `new york`; did you mean `America/New_York`?"
    );
    assert_eq!(
        message("Germany/Berlin"),
        "unknown time zone `Germany/Berlin`; did you mean `Europe/Berlin`?"
    );
    assert!(message("Atlantis").ends_with("such as `Europe/Berlin` or `UTC`"));
}
