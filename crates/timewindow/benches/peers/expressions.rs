//! What the libraries are asked about. Weekdays go by name, as cron and saffron number them from 1.

use std::collections::BTreeSet;

use fastrand::Rng;

/// One of each kind, the rare ones included.
pub(crate) const KINDS: [&str; 16] = [
    "* * * * *",
    "*/5 * * * *",
    "15 * * * *",
    "0 */6 * * *",
    "30 2 * * *",
    "0 9,15,21 * * *",
    "0 8 * * MON",
    "0 9 * * MON-FRI",
    "*/15 9-17 * * MON-FRI",
    "0 0 1 * *",
    "30 4 1,15 * *",
    "0 6 1 1,4,7,10 *",
    "0 0 1 1 *",
    "0 0 29 2 *",
    "0 18 L * *",
    "0 10 * * TUE#2",
];

/// `count` different expressions that every peer reads, in random order. Each field is drawn by
/// itself, and the day fields are mostly `*`, as in real crontabs.
pub(crate) fn ordinary(count: usize, random: &mut Rng) -> Vec<String> {
    let mut expressions = BTreeSet::new();
    while expressions.len() < count {
        let (minute, hour) = (field(0, 59, random), field(0, 23, random));
        let weekday = ["SUN", "MON", "WED,SAT", "TUE-THU", "MON-FRI"][random.usize(..5)];
        let days = match random.u8(..10) {
            0..5 => "* * *".to_owned(),
            5..7 => format!("* * {weekday}"),
            7..9 => format!("{} * *", field(1, 28, random)),
            _ => format!("{} {} *", field(1, 28, random), field(1, 12, random)),
        };
        expressions.insert(format!("{minute} {hour} {days}"));
    }
    let mut expressions = Vec::from_iter(expressions);
    random.shuffle(&mut expressions);
    expressions
}

fn field(least: u8, most: u8, random: &mut Rng) -> String {
    let one = random.u8(least..most);
    let later = random.u8(one + 1..=most);
    match random.u8(..10) {
        0..5 => one.to_string(),
        5 => "*".to_owned(),
        6 | 7 => format!("*/{}", random.u8(2..=most / 2)),
        8 => format!("{one},{later}"),
        _ => format!("{one}-{later}"),
    }
}
