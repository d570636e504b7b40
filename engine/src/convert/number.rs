//! Numbers: signs, decimal marks, thousands and exponents.

use super::{digits::Digits, evidence::Evidence, flaw::Flaw, spelling::Spelling};

/// So many digits always fit a `u64`.
const SHORT_DIGITS: usize = 19;

const POWERS: [u128; 39] = {
    let mut powers = [1; 39];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// The value `digits × 10^exponent`.
#[derive(Clone, Copy)]
pub(super) struct Number<'a> {
    negative: bool,
    /// The digits, with their marks between them.
    body: &'a [u8],
    /// The digits as one number, unless there are too many.
    short: Option<u64>,
    exponent: i64,
}

/// What the marks in a number show.
#[derive(Clone, Copy)]
enum Marks {
    Neutral,
    Prove(Spelling),
    /// A decimal mark of this spelling, or the rival's mark for thousands.
    Doubtful(Spelling),
}

impl<'a> Number<'a> {
    /// Reads `text` and hands the number to `typed`. Without `evidence` only a decimal point is allowed.
    #[inline(always)]
    pub(super) fn read<T>(
        text: &str,
        evidence: Option<&mut Evidence>,
        typed: impl Fn(Number<'_>) -> Result<T, Flaw>,
    ) -> Result<T, Flaw> {
        match Number::scan(text.as_bytes()) {
            Some((number, marks)) => typed(number.spelled(marks, text, evidence)?),
            None => Self::read_rare(text, evidence, &typed),
        }
    }

    /// Reads the forms that `scan` does not know, by rewriting them.
    #[cold]
    fn read_rare<T>(
        text: &str,
        evidence: Option<&mut Evidence>,
        typed: &dyn Fn(Number<'_>) -> Result<T, Flaw>,
    ) -> Result<T, Flaw> {
        let ascii = |letter| match letter {
            '\u{2212}' | '\u{2013}' => '-',
            '\u{a0}' | '\u{202f}' | '\u{2009}' => ' ',
            '\u{2019}' => '\'',
            other => other,
        };
        let tidy: String = text.trim().chars().map(ascii).collect();
        if tidy.starts_with('*') {
            return Err(Flaw::Starred);
        }
        let bracketed = tidy.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let negative = bracketed.or(tidy.strip_prefix('-')).or(tidy.strip_suffix('-'));
        let unsigned = negative.or(tidy.strip_prefix('+')).or(tidy.strip_suffix('+')).unwrap_or(&tidy).trim();
        let (body, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((body, power)) => (body, Some(power.parse::<i32>().map_err(|_| Flaw::Unreadable)?)),
            None => (unsigned, None),
        };
        let scanned = Number::scan(body.as_bytes()).filter(|(number, _)| !number.negative);
        let (mut number, marks) = scanned.ok_or(Flaw::Unreadable)?;
        number.negative = negative.is_some();
        number.exponent += i64::from(exponent.unwrap_or(0));
        let marks = match marks {
            Marks::Doubtful(spelling) if exponent.is_some() => Marks::Prove(spelling),
            marks => marks,
        };
        typed(number.spelled(marks, text, evidence)?)
    }

    /// Scans digits and marks, with a minus before or after. A doubtful mark is taken as decimal.
    #[inline(always)]
    fn scan(text: &'a [u8]) -> Option<(Self, Marks)> {
        let (negative, body) = match text {
            [b'-', body @ ..] | [body @ .., b'-'] => (true, body),
            _ => (false, text),
        };
        let Digits { value, lead, group, run, count, first, last } =
            Digits::in_one_word(body).or_else(|| Digits::of(body))?;
        let spelling = |mark| match mark {
            b'.' => Some(Spelling::DecimalPoint),
            b',' => Some(Spelling::DecimalComma),
            _ => None,
        };
        let digits = body.len() - count;
        let may_group = (1..=3).contains(&lead) && body[0] != b'0';
        let (decimals, marks) = match (count, spelling(last)) {
            _ if digits == 0 => return None,
            (0, _) => (0, Marks::Neutral),
            (1, Some(decimal)) if may_group && run == 3 => (run, Marks::Doubtful(decimal)),
            (1, Some(decimal)) => (run, Marks::Prove(decimal)),
            (_, mark) if may_group && last == first && run == 3 => {
                (0, mark.map_or(Marks::Neutral, |thousands| Marks::Prove(thousands.rival())))
            }
            (_, Some(decimal)) if may_group && last != first && group == 3 => (run, Marks::Prove(decimal)),
            _ => return None,
        };
        let short = (digits <= SHORT_DIGITS).then_some(value);
        Some((Self { negative, body, short, exponent: -(decimals as i64) }, marks))
    }

    #[inline(always)]
    fn spelled(mut self, marks: Marks, text: &str, evidence: Option<&mut Evidence>) -> Result<Self, Flaw> {
        match (marks, evidence) {
            (Marks::Neutral, _) => {}
            (Marks::Prove(spelling), Some(evidence)) => evidence.prove(spelling, text)?,
            (Marks::Doubtful(seeming), Some(evidence)) => {
                if evidence.doubt(seeming, text) != seeming {
                    self.exponent = 0;
                }
            }
            (Marks::Prove(spelling) | Marks::Doubtful(spelling), None) => {
                if spelling != Spelling::DecimalPoint {
                    return Err(Flaw::Unreadable);
                }
            }
        }
        Ok(self)
    }

    #[inline(always)]
    pub(super) fn int(self, round: bool) -> Result<i64, Flaw> {
        i64::try_from(self.decimal(38, 0, round)?).map_err(|_| Flaw::TooLarge)
    }

    /// The number in units of `10^-scale`.
    #[inline(always)]
    pub(super) fn decimal(self, precision: u8, scale: u8, round: bool) -> Result<i128, Flaw> {
        let shift = self.exponent + i64::from(scale);
        let size = match (self.short, shift) {
            (Some(value), 0..=19) => u128::from(value) * u128::from(POWERS[shift as usize] as u64),
            _ => self.shifted(shift, round)?,
        };
        if size >= POWERS[usize::from(precision)] {
            return Err(Flaw::TooLarge);
        }
        Ok(if self.negative { -size.cast_signed() } else { size.cast_signed() })
    }

    fn digits(self) -> impl Iterator<Item = u8> {
        self.body.iter().copied().filter(u8::is_ascii_digit)
    }

    /// `digits × 10^shift` as a whole number, for any count of digits.
    fn shifted(self, shift: i64, round: bool) -> Result<u128, Flaw> {
        let kept = self.digits().count() as i64 + shift.min(0);
        let (mut size, mut up) = (0_u128, false);
        for (place, digit) in (0..).zip(self.digits().map(|digit| digit - b'0')) {
            if place < kept {
                size = size.saturating_mul(10).saturating_add(digit.into());
            } else if digit > 0 && !round {
                return Err(Flaw::LosesDigits);
            } else {
                up |= place == kept && digit >= 5;
            }
        }
        Ok(size.saturating_mul(POWERS[shift.clamp(0, 38) as usize]).saturating_add(up.into()))
    }

    #[inline]
    pub(super) fn float(self) -> Result<f64, Flaw> {
        let size = match (self.short, self.exponent) {
            // Both sides are exact as floats, so the one division rounds correctly.
            (Some(value), -19..=0) if value < 1 << f64::MANTISSA_DIGITS => {
                value as f64 / POWERS[-self.exponent as usize] as u64 as f64
            }
            _ => {
                let digits: String = self.digits().map(char::from).collect();
                format!("{digits}e{}", self.exponent).parse().map_err(|_| Flaw::Unreadable)?
            }
        };
        if size.is_infinite() {
            return Err(Flaw::TooLarge);
        }
        Ok(if self.negative { -size } else { size })
    }
}

/// Reads a float, which may also be NaN or infinite by name.
#[inline]
pub(super) fn float(text: &str, evidence: Option<&mut Evidence>) -> Result<f64, Flaw> {
    Number::read(text, evidence, |number| number.float()).or_else(|flaw| {
        let named = !text.bytes().any(|byte| byte.is_ascii_digit());
        text.parse().ok().filter(|_| named).ok_or(flaw)
    })
}
