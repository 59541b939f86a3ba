//! Kubernetes' resource quantities, such as `500m` and `1.5Gi`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use num_bigint::{BigInt, Sign};

/// The most digits, and the largest exponent. Arithmetic on more would not be paid for.
const MOST_DIGITS: usize = 100;
const NANO: i32 = -9;

#[derive(Clone, Debug)]
pub struct Quantity {
    nanos: BigInt,
    /// Kubernetes holds a small quantity as an int64 times this power of ten, and any other as a big decimal. Only the
    /// first can be an integer to it, so `1000m` and `1.5Gi` are not.
    scale: Option<i32>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum QuantityError {
    #[error("`{0}` is not a quantity, such as 500m, 2 or 1.5Gi")]
    Malformed(String),
    #[error("a quantity may have {MOST_DIGITS} digits, and an exponent of as much")]
    TooLarge,
}

enum Suffix {
    Decimal(i32),
    /// The power of two.
    Binary(u32),
}

fn ten_to(power: i32) -> BigInt {
    BigInt::from(10).pow(power.max(0).unsigned_abs())
}

fn suffix(text: &str) -> Option<Suffix> {
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip((NANO..).step_by(3));
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip((10..).step_by(10));
    let mut named = decimal
        .map(|(name, power)| (name, Suffix::Decimal(power)))
        .chain(binary.map(|(name, power)| (name, Suffix::Binary(power))));
    let exponent = || text.strip_prefix(['e', 'E'])?.parse().ok().map(Suffix::Decimal);
    named.find(|(name, _)| *name == text).map(|(_, suffix)| suffix).or_else(exponent)
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let malformed = || QuantityError::Malformed(text.to_owned());
        fn digits(text: &str) -> (&str, &str) {
            text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
        }
        let (whole, rest) = digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), digits);
        let suffix = suffix(rest).filter(|_| !text.is_empty()).ok_or_else(malformed)?;
        let has_digits = !whole.is_empty() || !fraction.is_empty();
        let whole = Some(whole.trim_start_matches('0')).filter(|it| !it.is_empty()).unwrap_or("0");
        let length = whole.len() + fraction.len();
        let (exponent, shift) = match suffix {
            Suffix::Decimal(exponent) => (exponent, 0),
            Suffix::Binary(shift) => (0, shift),
        };
        if length > MOST_DIGITS || exponent.unsigned_abs() as usize > MOST_DIGITS {
            return Err(QuantityError::TooLarge);
        }
        let scale = exponent - fraction.len() as i32;
        let is_small = match suffix {
            Suffix::Decimal(_) => length <= 18 && scale >= NANO,
            Suffix::Binary(shift) => fraction.is_empty() && length + shift as usize * 3 / 10 <= 14,
        };
        if !is_small && !has_digits {
            return Err(malformed());
        }
        let number = [whole, fraction].concat().parse::<BigInt>().map_err(|_| malformed())? << shift;
        // What is finer than a nano is rounded away from zero.
        let divisor = ten_to(NANO - scale);
        let mut nanos: BigInt = (number * ten_to(scale - NANO) + &divisor - 1) / divisor;
        if shift > 0 {
            nanos = nanos.min(BigInt::from(i64::MAX) * ten_to(-NANO));
        }
        Ok(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, scale: is_small.then_some(scale) })
    }
}

impl From<i64> for Quantity {
    fn from(number: i64) -> Self {
        Self { nanos: BigInt::from(number) * ten_to(-NANO), scale: Some(0) }
    }
}

impl Quantity {
    pub fn compare(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }

    pub fn sign(&self) -> i64 {
        match self.nanos.sign() {
            Sign::Minus => -1,
            Sign::NoSign => 0,
            Sign::Plus => 1,
        }
    }

    pub fn negated(&self) -> Self {
        Self { nanos: -&self.nanos, scale: self.scale }
    }

    pub fn plus(&self, other: &Self) -> Self {
        let sum = Self { nanos: &self.nanos + &other.nanos, scale: None };
        let scale = self.scale.zip(other.scale).map(|(own, others)| match (self.sign(), other.sign()) {
            (_, 0) => own,
            (0, _) => others,
            _ => own.min(others),
        });
        let fits = |scale: &i32| [self, other, &sum].iter().all(|it| i64::try_from(it.in_units(*scale)).is_ok());
        let scale = scale.filter(fits);
        Self { scale, ..sum }
    }

    pub fn as_integer(&self) -> Option<i64> {
        self.scale.filter(|&scale| scale >= 0).and_then(|_| i64::try_from(self.in_units(0)).ok())
    }

    /// Rounded twice, as Kubernetes does it.
    pub fn as_float(&self) -> f64 {
        let scale = self.scale.unwrap_or(NANO);
        let parse = |text: String| text.parse::<f64>().expect("it is a number");
        parse(self.in_units(scale).to_string()) * parse(format!("1e{scale}"))
    }

    fn in_units(&self, scale: i32) -> BigInt {
        &self.nanos / ten_to(scale - NANO)
    }
}

/// As a plain decimal number.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{:0>10}", self.nanos.magnitude().to_string());
        let (whole, fraction) = digits.split_at(digits.len() - 9);
        let number = format!("{whole}.{}", fraction.trim_end_matches('0'));
        write!(f, "{}{}", if self.sign() < 0 { "-" } else { "" }, number.trim_end_matches('.'))
    }
}
