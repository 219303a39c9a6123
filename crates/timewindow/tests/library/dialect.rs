//! What is accepted, what is refused, and what the refusal says.

use proptest::prelude::*;
use timewindow::{DurationError, Field, Schedule, ScheduleError, Zone};

use crate::support::*;

fn refusal(expression: &str) -> ScheduleError {
    expression.parse::<Schedule>().unwrap_err()
}

#[test]
fn other_spellings_are_the_same_schedule() {
    let cases = [
        ("0 16 * * 7", "0 16 * * 0"),
        ("0 0 ? jan-Mar SAT-SUN", "0 0 * 1-3 0,6"),
        ("5/15 * * * ?", "5,20,35,50 * * * *"),
        ("0 0 * * 1/2", "0 0 * * 1,3,5"),
        ("0-59 0-23 1-31 1-12 *", "* * * * *"),
        ("0 0 * * fril", "0 0 * * 5#L"),
        ("0 0 31,L 1 *", "0 0 31 1 *"),
        ("@DAILY", "0 0 * * *"),
        ("@midnight", "0 0 * * *"),
        ("@weekly", "0 0 * * 0"),
        ("@monthly", "0 0 1 * *"),
        ("@annually", "0 0 1 1 *"),
        ("@Every 1 hour 30 minutes", "@every 90m"),
        (" \t0  2\u{a0}* * *\r\n", "0 2 * * *"),
        (
            "tz=\"europe/berlin\" 0 2 * * *",
            "CRON_TZ=Europe/Berlin 0 2 * * *",
        ),
    ];
    for (spelling, usual) in cases {
        assert_eq!(schedule(spelling), schedule(usual));
    }
}

#[test]
fn another_rule_or_zone_is_another_schedule() {
    assert_ne!(schedule("0 2 * * *"), schedule("0 3 * * *"));
    assert_ne!(
        schedule("0 2 * * *"),
        schedule("TZ=Europe/Berlin 0 2 * * *")
    );
    assert_ne!(
        schedule("TZ=Europe/Berlin 0 * * * *"),
        schedule("TZ=Europe/Berlin 0 0-23 * * *")
    );
}

#[test]
fn sunday_is_both_0_and_7() {
    for expression in ["0 16 * * 0", "0 16 * * 7"] {
        assert_eq!(
            schedule(expression).next_after(at("2026-06-01T00:00Z")),
            Some(at("2026-06-07T16:00Z"))
        );
    }
}

#[test]
fn a_prefix_outranks_the_given_zone_and_display_keeps_it() {
    let schedule = Schedule::parse(
        "TZ=asia/tokyo  0  9 * * mon",
        &Zone::named("Europe/Berlin").unwrap(),
    )
    .unwrap();
    assert_eq!(
        (schedule.zone().name(), schedule.expression()),
        ("Asia/Tokyo", "0 9 * * mon")
    );
    assert_eq!(
        format!("{schedule:?}"),
        "Schedule(CRON_TZ=Asia/Tokyo 0 9 * * mon)"
    );
    assert_eq!("@daily".parse::<Schedule>().unwrap().to_string(), "@daily");
}

#[test]
fn a_broken_prefix_is_an_error() {
    for expression in [
        "TZ=0",
        "CRON_TZ=",
        "CRON_TZ= 0 2 * * *",
        "TZ=Nowhere 0 2 * * *",
    ] {
        assert!(
            matches!(refusal(expression), ScheduleError::Zone(_)),
            "{expression}"
        );
    }
    assert_eq!(refusal("TZ=UTC"), ScheduleError::Empty);
    assert!(matches!(
        refusal("ZONE=UTC 0 2 * * *"),
        ScheduleError::FieldCount { found: 6, .. }
    ));
}

#[test]
fn a_starred_step_beside_a_restricted_day_is_refused_with_both_spellings() {
    let cases = [
        ("0 0 */2 * 3", "0 0 1-31/2 * 3", "0 0 1-31/2 * +3"),
        ("0 0 1 * */2", "0 0 1 * 0-6/2", "0 0 1 * +0-6/2"),
        ("0 0 ?/2 * */3", "0 0 1-31/2 * 0-6/3", "0 0 1-31/2 * +0-6/3"),
    ];
    for (expression, either, both) in cases {
        assert_eq!(
            refusal(expression),
            ScheduleError::AmbiguousDays {
                either: either.into(),
                both: both.into()
            }
        );
    }
    let monday = at("2026-06-01T00:00Z");
    let next_two = |expression| {
        schedule(expression)
            .firings_after(monday)
            .take(2)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        next_two("0 0 1-31/2 * 3"),
        [monday + days(2), monday + days(4)]
    );
    assert_eq!(
        next_two("0 0 1-31/2 * +3"),
        [monday + days(2), monday + days(16)]
    );
    assert_eq!(schedule("0 0 */2 * +3"), schedule("0 0 1-31/2 * +3"));
}

#[test]
fn what_never_fires_is_refused_and_what_seldom_fires_is_not() {
    for expression in [
        "0 0 30 2 *",
        "0 0 31 4,6,9,11 *",
        "0 0 30W 2 *",
        "0 0 1 * +1#2",
        "0 0 LW * +6",
    ] {
        assert_eq!(
            refusal(expression),
            ScheduleError::NeverFires,
            "{expression}"
        );
    }
    assert!(
        refusal("0 0 30 2 *")
            .to_string()
            .contains("to switch the job off")
    );
    assert_eq!(
        schedule("0 0 29 2 +1").next_after(at("2072-03-01T00:00Z")),
        Some(at("2112-02-29T00:00Z"))
    );
    assert_eq!(
        schedule("0 0 30 2 1").next_after(at("2026-06-01T00:00Z")),
        Some(at("2027-02-01T00:00Z"))
    );
}

#[test]
fn a_schedule_that_lies_wholly_in_the_skipped_hour_is_refused() {
    let zone = "America/New_York".to_owned();
    assert_eq!(
        refusal("TZ=America/New_York * 2 * 3 0#2"),
        ScheduleError::AlwaysSkipped { zone }
    );
    let fixed = schedule("TZ=America/New_York 0-59 2 * 3 0#2");
    assert_eq!(
        fixed.next_after(at("2026-01-01T00:00Z")),
        Some(at("2026-03-08T07:00Z"))
    );
}

#[test]
fn six_or_seven_fields_are_refused_with_a_spelling_where_one_is_sure() {
    let cases = [
        ("0 30 9 * * 1-5", 6, Some("30 9 * * 1-5")),
        ("0 0 12 ? * MON *", 7, Some("0 12 ? * MON")),
        ("*/10 * * * * *", 6, Some("@every 10s")),
        ("* * * * * ?", 6, Some("@every 1s")),
        ("*/7 * * * * *", 6, None),
        ("*/0 * * * * *", 6, None),
        ("*/10 * 9 * * *", 6, None),
        ("0 0 12 ? * 2", 6, None),
        ("0 0 12 * * * 2030", 7, None),
        ("0 2 * * * /usr/bin/backup", 6, None),
        ("0 2 * *", 4, None),
    ];
    for (expression, found, spelling) in cases {
        assert_eq!(
            refusal(expression),
            ScheduleError::FieldCount {
                found,
                spelling: spelling.map(String::from)
            },
            "{expression}"
        );
    }
    assert!(
        refusal("0 30 9 * * 1-5")
            .to_string()
            .ends_with("seconds and years; write `30 9 * * 1-5` if the first field is seconds")
    );
}

#[test]
fn a_bad_field_is_named_with_what_was_probably_meant() {
    let cases = [
        ("60 * * * *", Field::Minute, "60", None),
        ("*/0 * * * *", Field::Minute, "*/0", None),
        ("/5 * * * *", Field::Minute, "/5", Some("*/5")),
        ("0,,30, * * * *", Field::Minute, "0,,30,", Some("0,30")),
        (", * * * *", Field::Minute, ",", None),
        ("0 22-2 * * *", Field::Hour, "22-2", Some("22-23,0-2")),
        ("0 25-2 * * *", Field::Hour, "25-2", None),
        (
            "0 9\u{2013}17 * * *",
            Field::Hour,
            "9\u{2013}17",
            Some("9-17"),
        ),
        ("0 9\u{2013}9 * * *", Field::Hour, "9\u{2013}9", Some("9-9")),
        ("0 0 0 * *", Field::DayOfMonth, "0", None),
        (
            "0 0 * nov-feb *",
            Field::Month,
            "nov-feb",
            Some("11-12,1-2"),
        ),
        ("0 0 * Sept *", Field::Month, "Sept", Some("SEP")),
        ("0 0 * ju *", Field::Month, "ju", None),
        (
            "0 0 * * monday-friday",
            Field::DayOfWeek,
            "monday-friday",
            Some("MON-FRI"),
        ),
        (
            "0 0 * * FRI-MON",
            Field::DayOfWeek,
            "FRI-MON",
            Some("5-6,0-1"),
        ),
        ("0 0 * * 1#6", Field::DayOfWeek, "1#6", None),
    ];
    for (expression, field, value, spelling) in cases {
        assert_eq!(
            refusal(expression),
            ScheduleError::Field {
                field,
                value: value.into(),
                spelling: spelling.map(String::from)
            }
        );
    }
    assert_eq!(
        refusal("0 22-2 * * *").to_string(),
        "`22-2` is not a valid hour; write `22-23,0-2`"
    );
    assert!(
        refusal("0 0 32 * *")
            .to_string()
            .starts_with("`32` is not a valid day of month; use 1-31")
    );
}

#[test]
fn every_needs_a_period_of_a_millisecond_or_more() {
    assert_eq!(
        refusal("@every"),
        ScheduleError::Period(DurationError::Empty)
    );
    assert_eq!(
        refusal("@every 90"),
        ScheduleError::Period(DurationError::MissingUnit("90".into()))
    );
    assert_eq!(refusal("@every 0"), ScheduleError::PeriodTooShort);
    assert_eq!(refusal("@every 999999ns"), ScheduleError::PeriodTooShort);
    assert_eq!(schedule("@every 1ms").longest_gap(), 1_000_000 * NANO);
}

#[test]
fn unknown_nicknames_are_refused() {
    for expression in [
        "@reboot",
        "@fortnightly",
        "@daily at noon",
        "@daily * * * *",
    ] {
        assert_eq!(
            refusal(expression),
            ScheduleError::Nickname(expression.into())
        );
    }
}

#[test]
fn the_length_limit_is_exact() {
    assert_eq!(schedule(&format!("{:1024}", "@daily")), schedule("@daily"));
    assert_eq!(
        refusal(&format!("{:1025}", "@daily")),
        ScheduleError::TooLong
    );
}

#[test]
fn an_uneven_step_fires_as_written_and_is_noted() {
    let uneven = schedule("*/50 20 * * *");
    let firings: Vec<_> = uneven
        .firings_after(at("2026-06-01T00:00Z"))
        .take(3)
        .collect();
    assert_eq!(
        firings,
        [
            at("2026-06-01T20:00Z"),
            at("2026-06-01T20:50Z"),
            at("2026-06-02T20:00Z")
        ]
    );

    let notes = |expression| {
        schedule(expression)
            .uneven_steps()
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        notes("*/90 3/5 */31 */5 *"),
        [
            "`*/90` is an uneven step: it starts again each hour, matching minute 0; for even gaps write `@every 90m`",
            "`3/5` is an uneven step: it starts again each day, matching hours 3, 8, 13, 18 and 23; for even gaps write `@every 5h`",
            "`*/31` is an uneven step: it starts again each month, matching day 1; for even gaps write `@every 31d`",
            "`*/5` is an uneven step: it starts again each year, matching months 1, 6 and 11",
        ]
    );
    assert_eq!(
        schedule("0 0 * * */2").uneven_steps()[0].matches,
        [0, 2, 4, 6]
    );
    for even in [
        "*/15 */6 */1 */3 *",
        "5/20 1/24 * * */7",
        "0-50/7 * * * *",
        "@hourly",
        "@every 50m",
    ] {
        assert_eq!(notes(even), [""; 0], "{even}");
    }
}

proptest! {
    #[test]
    fn damaged_text_never_panics_and_what_parses_displays_as_itself(
        expression in expressions(), zone in awkward_zones(), place: prop::sample::Index, cut in 0..3_usize,
        junk in prop::sample::select(vec!["", " ", "*", "/", "-", ",", "#", "L", "W", "?", "+", "@", "=", "0", "99999", "\u{17f}", "\0"]),
    ) {
        let mut text = format!("TZ={zone} {expression}");
        let start = place.index(text.len());
        text.replace_range(start..text.len().min(start + cut), junk);
        match text.parse::<Schedule>() {
            Ok(parsed) => {
                prop_assert!(!parsed.describe().is_empty() && parsed.uneven_steps().len() <= 5);
                prop_assert_eq!(schedule(&parsed.to_string()), parsed);
            }
            Err(error) => prop_assert!(error.to_string().contains("; ")),
        }
    }
}
