//! Exact differences between JSON numbers.

use std::fmt::{self, Display};

use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;

/// A number of up to 38 digits. What does not fit is not computed, and so is never rounded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Decimal {
    digits: i128,
    /// How many of them come after the point.
    places: u16,
}

impl Decimal {
    /// Reads a JSON value, if it is such a number.
    pub(crate) fn parse(json: &str) -> Option<Self> {
        if !json.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
            return None;
        }
        let (number, exponent) = json.split_once(['e', 'E']).unwrap_or((json, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = [whole, fraction].concat().parse().ok()?;
        let places = i16::try_from(fraction.len()).ok()?;
        let places = places.checked_sub(exponent.parse().ok()?)?;
        Some(match u16::try_from(places) {
            Ok(places) => Self { digits, places },
            Err(_) => Self {
                digits: shift(digits, places.unsigned_abs())?,
                places: 0,
            },
        })
    }

    pub(crate) fn minus(self, other: Self) -> Option<Self> {
        let places = self.places.max(other.places);
        let [this, other] = [self, other].map(|it| shift(it.digits, places - it.places));
        let digits = this?.checked_sub(other?)?;
        Some(Self { digits, places })
    }

    pub(crate) fn is_zero(self) -> bool {
        self.digits == 0
    }

    pub(crate) fn is_negative(self) -> bool {
        self.digits < 0
    }

    /// The nearest float, for rates and ranks.
    pub fn approximate(self) -> f64 {
        self.digits as f64 / 10_f64.powi(self.places.into())
    }
}

fn shift(digits: i128, places: u16) -> Option<i128> {
    digits.checked_mul(10_i128.checked_pow(places.into())?)
}

/// `{:+}` signs it.
impl Display for Decimal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = usize::from(self.places);
        let mut text = format!("{:01$}", self.digits.unsigned_abs(), places + 1);
        if places != 0 {
            text.insert(text.len() - places, '.');
        }
        out.pad_integral(!self.is_negative(), "", &text)
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let number = RawValue::from_string(self.to_string()).map_err(S::Error::custom)?;
        number.serialize(serializer)
    }
}
