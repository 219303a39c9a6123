//! A job's latest outcomes, which `status` shows without reading the history.

use std::ops::{Deref, DerefMut};

use arrayvec::{ArrayString, ArrayVec};
use serde::{Deserialize, Serialize};

use crate::Outcome;

/// Every write of a record carries these, so each is stored as one letter.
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
            letters.push(match outcome {
                Outcome::Ok => 'o',
                Outcome::Running => 'r',
                Outcome::Failed => 'f',
                Outcome::TimedOut => 't',
                Outcome::Interrupted => 'i',
                Outcome::Expired => 'e',
                Outcome::Uncertain => 'u',
                Outcome::Mirrored => 'v',
                Outcome::Paused => 'p',
                Outcome::Missed => 'm',
                Outcome::Skipped => 's',
                Outcome::Dismissed => 'd',
            });
        }
        letters
    }
}

impl TryFrom<Letters> for Recent {
    type Error = String;

    fn try_from(letters: Letters) -> Result<Self, String> {
        let mut recent = Self::default();
        for letter in letters.chars() {
            recent.push(match letter {
                'o' => Outcome::Ok,
                'r' => Outcome::Running,
                'f' => Outcome::Failed,
                't' => Outcome::TimedOut,
                'i' => Outcome::Interrupted,
                'e' => Outcome::Expired,
                'u' => Outcome::Uncertain,
                'v' => Outcome::Mirrored,
                'p' => Outcome::Paused,
                'm' => Outcome::Missed,
                's' => Outcome::Skipped,
                'd' => Outcome::Dismissed,
                _ => return Err(format!("`{letter}` stands for no outcome")),
            });
        }
        Ok(recent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_latest_twelve_and_writes_back_what_it_read() {
        let mut recent: Recent = serde_json::from_str(r#""rorftieuvpms""#).unwrap();
        assert_eq!(recent[..2], [Outcome::Running, Outcome::Ok]);
        recent.push(Outcome::Dismissed);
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
