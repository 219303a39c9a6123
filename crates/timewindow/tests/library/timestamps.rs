//! Times as people type them.

use std::time::Duration;

use proptest::prelude::*;
use timewindow::timestamp::{add, age, just_before, parse, parse_in, sub};
use timewindow::{Timestamp, TimestampError as Error, Zone};

use crate::support::*;

#[test]
fn every_usual_spelling_parses() {
    let spellings = [
        "2026-06-01T12:00:00Z",
        " 2026-06-01t12:00:00.000z\r\n",
        "2026-06-01 12:00Z",
        "2026-06-01\t12:00Z",
        "2026-06-01  12:00:00 Z",
        "2026-06-01T14:00:00+02:00",
        "2026-06-01 14:00:00+02",
        "2026-06-01 07:00:00 -0500",
        "2026-06-01T14:00 +02:00",
        "2026-06-01 12:00 utc",
        "2026-06-01T12:00:00GMT",
        "2026-06-01 12:00:00 +0000 UTC",
        "20260601T120000Z",
        "2026-06-01T14:00+02:00[Europe/Berlin]",
        "Mon, 01 Jun 2026 12:00:00 GMT",
        "1780315200",
        "1780315200.0",
        "@1780315200",
        "1780315200000",
    ];
    for spelling in spellings {
        assert_eq!(parse(spelling), Ok(at("2026-06-01T12:00Z")), "{spelling}");
    }
    assert_eq!(parse("1780315200250"), Ok(at("2026-06-01T12:00:00.25Z")));
    assert_eq!(parse("999999999"), Ok(at("2001-09-09T01:46:39Z")));
    assert_eq!(parse("@-1.5"), Ok(at("1969-12-31T23:59:58.5Z")));
}

#[test]
fn what_could_mean_two_instants_is_refused() {
    for text in [
        "0",
        "2026",
        "20260601",
        "202606011200",
        "20260601120000",
        "1780315200000000",
    ] {
        assert_eq!(parse(text), Err(Error::AmbiguousNumber(text.into())));
    }
    assert!(
        parse("2026-06-01 12:00")
            .unwrap_err()
            .to_string()
            .contains("no UTC offset; write `2026-06-01T12:00:00Z` for UTC")
    );
    assert!(matches!(
        parse("2026-06-01"),
        Err(Error::MissingOffset { .. })
    ));
}

#[test]
fn what_is_no_time_is_refused() {
    let texts = [
        "yesterday",
        "01/06/2026",
        "2026-02-30T00:00Z",
        "2026-06-01 12:00 CST",
        "2026-06-01 12:00 02",
        "2026-06-01 12 30Z",
        "2026-06-01T12:00[Asia/Tokyo]",
        "9999-12-31T23:59Z",
        "1.2.3",
        "1e9",
        "@",
        "@1m5",
        "@99999999999999",
    ];
    for text in texts {
        assert_eq!(
            parse_in(text, &Zone::utc()),
            Err(Error::Malformed(text.into()))
        );
    }
    assert_eq!(parse(""), Err(Error::Empty));
}

#[test]
fn a_wall_time_is_read_in_the_zone_unless_a_clock_change_blurs_it() {
    let zone = Zone::named("America/New_York").unwrap();
    assert_eq!(parse_in("2025-03-09", &zone), Ok(at("2025-03-09T05:00Z")));
    assert_eq!(
        parse_in("2025-03-09 03:00", &zone),
        Ok(at("2025-03-09T07:00Z"))
    );
    assert_eq!(
        parse_in("2025-03-09 02:30Z", &zone),
        Ok(at("2025-03-09T02:30Z"))
    );
    for text in ["2025-03-09 02:30", "2025-11-02 01:30"] {
        assert_eq!(
            parse_in(text, &zone),
            Err(Error::ClockChange {
                text: text.into(),
                zone: zone.to_string()
            })
        );
    }
}

#[test]
fn sums_stop_at_the_ends_of_time() {
    assert_eq!(add(Timestamp::MIN, Duration::MAX), Timestamp::MAX);
    assert_eq!(sub(Timestamp::MAX, Duration::MAX), Timestamp::MIN);
    assert_eq!(just_before(Timestamp::MIN), Timestamp::MIN);
    assert_eq!(
        add(Timestamp::MIN, age(Timestamp::MIN, Timestamp::MAX)),
        Timestamp::MAX
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn sums_are_exact_and_what_is_displayed_parses_back(then in instants(), length in durations()) {
        let now = then + length;
        prop_assert_eq!((add(then, length), sub(now, length), just_before(now)), (now, then, now - NANO));
        prop_assert_eq!((age(then, now), age(now, then)), (length, Duration::ZERO));
        prop_assert_eq!(parse(&now.to_string()), Ok(now));
    }
}
