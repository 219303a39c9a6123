//! Recorded firings around clock changes.

use timewindow::{Schedule, Timestamp, Window, Zone};

#[test]
fn every_recorded_clock_change_case_holds() {
    let rows: Vec<_> = include_str!("cases/clock-changes.tsv")
        .lines()
        .skip(1)
        .collect();
    assert_eq!(rows.len(), 520);
    for row in rows {
        let cells: Vec<_> = row.split('\t').collect();
        let [expression, zone, since, until, count, first_three, last] = cells[..] else {
            panic!("{row}")
        };
        let schedule = Schedule::parse(expression, &Zone::named(zone).unwrap()).unwrap();
        let window = Window::new(since.parse().unwrap(), until.parse().unwrap());
        let times = |cell: &str| -> Vec<Timestamp> {
            cell.split(',')
                .filter(|at| at.len() > 1)
                .map(|at| at.parse().unwrap())
                .collect()
        };
        let firings: Vec<_> = schedule.firings(window).collect();

        assert_eq!(firings.len().to_string(), count, "{row}");
        assert_eq!(schedule.count(window).to_string(), count, "{row}");
        assert_eq!(firings[..firings.len().min(3)], times(first_three), "{row}");
        assert_eq!(
            schedule.firings(window).next_back(),
            times(last).pop(),
            "{row}"
        );
    }
}
