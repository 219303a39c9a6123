//! A job's latest outcomes, which `status` shows without reading the history.

use std::ops::{Deref, DerefMut};

use arrayvec::{ArrayString, ArrayVec};
use serde::{Deserialize, Serialize};

use crate::Outcome;

/// Every write of a record carries these, so each is stored as one letter.
const LETTERS: [(Outcome, char); 12] = [
    (Outcome::Ok, 'o'),
    (Outcome::Running, 'r'),
    (Outcome::Failed, 'f'),
    (Outcome::TimedOut, 't'),
    (Outcome::Interrupted, 'i'),
    (Outcome::Expired, 'e'),
    (Outcome::Uncertain, 'u'),
    (Outcome::Mirrored, 'v'),
    (Outcome::Paused, 'p'),
    (Outcome::Missed, 'm'),
    (Outcome::Skipped, 's'),
    (Outcome::Dismissed, 'd'),
];

type Letters = ArrayString<{ Recent::MOST }>;

/// The latest outcomes, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Letters", into = "Letters")]
pub struct Recent(ArrayVec<Outcome, { Self::MOST }>);

impl Recent {
    /// How many it holds.
    pub const MOST: usize = 12;

    /// Adds the newest, and forgets the oldest if there is no room.
    pub fn push(&mut self, outcome: Outcome) {
        if self.0.is_full() {
            self.0.remove(0);
        }
        self.0.push(outcome);
    }
}

impl Deref for Recent {
    type Target = [Outcome];

    fn deref(&self) -> &[Outcome] {
        &self.0
    }
}

impl DerefMut for Recent {
    fn deref_mut(&mut self) -> &mut [Outcome] {
        &mut self.0
    }
}

impl From<Recent> for Letters {
    fn from(recent: Recent) -> Self {
        let mut letters = Self::new();
        for outcome in recent.0 {
            let found = LETTERS.iter().find(|(known, _)| *known == outcome);
            found.inspect(|(_, letter)| letters.push(*letter));
        }
        letters
    }
}

impl TryFrom<Letters> for Recent {
    type Error = String;

    fn try_from(letters: Letters) -> Result<Self, String> {
        let outcome = |letter| match LETTERS.iter().find(|(_, known)| *known == letter) {
            Some((outcome, _)) => Ok(*outcome),
            None => Err(format!("`{letter}` stands for no outcome")),
        };
        letters
            .chars()
            .map(outcome)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_latest_twelve_and_reads_back_what_it_wrote() {
        let mut recent = Recent::default();
        recent.push(Outcome::Dismissed);
        LETTERS
            .iter()
            .for_each(|(outcome, _)| recent.push(*outcome));
        let json = serde_json::to_string(&recent).unwrap();
        assert_eq!(json, r#""orftieuvpmsd""#);
        assert_eq!(serde_json::from_str::<Recent>(&json).unwrap(), recent);
    }

    #[test]
    fn an_unknown_letter_or_a_thirteenth_is_damage() {
        for json in [r#""ox""#, r#""ooooooooooooo""#] {
            assert!(serde_json::from_str::<Recent>(json).is_err(), "{json}");
        }
    }
}
