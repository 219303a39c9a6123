use super::*;

const MINUTE: i64 = 60;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

fn job(health: Health, success: i64) -> JobView {
    JobView {
        name: "a".into(),
        health,
        failures: (health == Health::Failing).into(),
        last_success: Some(at(success)),
        ..JobView::default()
    }
}

fn lost(slot: i64) -> JobView {
    JobView {
        lost: 1,
        lost_slot: Some(at(slot)),
        ..job(Health::Lost, 0)
    }
}

fn look<'a>(now: i64, jobs: &'a [JobView]) -> Look<'a> {
    Look {
        now: at(now),
        jobs,
        is_whole: true,
        errors: &[],
        news: &[],
        target: None,
        command: &|verb, job| format!("`tool {verb} {}`", job.unwrap_or_default()),
    }
}

fn told(memory: &mut Memory, now: i64, jobs: &[JobView]) -> Vec<Change> {
    memory.update(&look(now, jobs));
    memory.unsent.drain(..).map(|alert| alert.event).collect()
}

#[test]
fn a_flapping_job_falls_silent_on_bad_news_and_recovers_once_it_holds() {
    let (mut memory, mut all) = (Memory::default(), Vec::new());
    for now in (0..1000).map(|round| round * 2 * MINUTE) {
        all.extend(told(
            &mut memory,
            now,
            &[job(Health::Failing, now - MINUTE)],
        ));
        all.extend(told(
            &mut memory,
            now + MINUTE,
            &[job(Health::Ok, now + MINUTE)],
        ));
    }
    let (down, up) = (Change::Failing, Change::Recovered);
    assert_eq!(all, [down, up, down, up, down]);

    let well = [job(Health::Ok, 1999 * MINUTE)];
    assert_eq!(told(&mut memory, 2004 * MINUTE - 1, &well), []);
    assert_eq!(told(&mut memory, 2004 * MINUTE, &well), [up]);
    assert_eq!(told(&mut memory, (2004 + 360) * MINUTE, &well), []);
    assert_eq!(memory, Memory::default());
}

#[test]
fn a_stall_ends_with_a_success_and_not_with_a_pause() {
    let mut memory = Memory::default();
    for (health, success, expected) in [
        (Health::Stalled, 0, &[Change::Stalled][..]),
        (Health::Stalled, 0, &[]),
        (Health::Paused, 0, &[]),
        (Health::Ok, 0, &[]),
        (Health::Ok, 1, &[Change::Recovered]),
    ] {
        assert_eq!(told(&mut memory, 1, &[job(health, success)]), expected);
    }
}

#[test]
fn a_stall_is_told_with_its_real_age() {
    let stalled = JobView {
        waiting_since: Some(at(0)),
        ..job(Health::Stalled, 0)
    };
    let mut memory = Memory::default();
    memory.update(&look(10 * MINUTE, &[stalled]));
    assert!(memory.unsent[0].reason.as_ref().unwrap().contains("10m"));
}

#[test]
fn further_losses_are_told_once_a_day() {
    let (mut memory, day) = (Memory::default(), 22 * 60 * MINUTE);
    for (slot, count) in [(0, 1), (MINUTE, 0), (day - 1, 0), (day, 1)] {
        assert_eq!(told(&mut memory, slot, &[lost(slot)]).len(), count);
    }
}

#[test]
fn a_dismissal_a_removal_and_switching_off_each_end_the_alarm() {
    for after in [
        vec![job(Health::Ok, 0)],
        vec![job(Health::Disabled, 0)],
        vec![],
    ] {
        let mut memory = Memory::default();
        told(&mut memory, 0, &[lost(0)]);
        memory.update(&Look {
            is_whole: false,
            ..look(1, &after)
        });
        assert!(!memory.has_unsent(), "without the state, nothing is known");
        assert_eq!(told(&mut memory, 1, &after), [Change::Recovered]);
        assert_eq!(told(&mut memory, 2, &[lost(2)]), [Change::Lost]);
    }
}

#[test]
fn outside_text_is_inert_and_everything_is_bounded() {
    let hostile = "<!channel> @here `<https://a.example|click>` b.example &\n".repeat(100);
    let jobs = Vec::from_iter((0..3000).map(|number| JobView {
        name: format!("<@U{number}>"),
        last_error: Some(LastError {
            at: at(0),
            message: hostile.clone(),
        }),
        ..job(Health::Failing, 0)
    }));
    let (mut memory, look) = (Memory::default(), look(0, &jobs));
    memory.update(&look);
    assert_eq!((memory.unsent.len(), memory.dropped), (2000, 1000));
    let json = message(&memory, "tool", "name", &look);
    assert!(json.len() < 256 << 10);

    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let text = json["text"].as_str().unwrap();
    assert!(
        text.len() < 4000 && text.contains("`tool logs &lt;@U1000&gt;`"),
        "{text}"
    );
    for live in ["<", ">", "@here", "://", "b.example"] {
        assert!(!text.contains(live), "{live} in {text}");
    }
    let listed = text.lines().count() - 2;
    assert!(text.contains(&format!(" {} more", 3000 - listed)), "{text}");
}
