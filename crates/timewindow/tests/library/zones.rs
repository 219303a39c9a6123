//! Looking zones up by name.

use timewindow::Zone;

use crate::support::at;

#[test]
fn zones_resolve_with_no_zone_files() {
    // jiff would read zone files from `TZDIR`: run the look-ups where that folder has none.
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "zones::links_case_and_padding_resolve"])
        .envs([
            ("TZDIR", concat!(env!("CARGO_MANIFEST_DIR"), "/src")),
            ("TZ", "Asia/Tokyo"),
        ])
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
