//! Finds the type of a column from its values. Where another type could change a value, it is text.

use engine::{
    FieldType,
    arrow::{
        array::{Array, ArrayRef, AsArray},
        datatypes::{Date32Type, Decimal128Type, TimestampMicrosecondType},
    },
    convert::{Cell, Column, Spelling, Spellings, quoted},
};

use super::{
    naming::{sounds_like_a_code, sounds_like_a_phone_or_postcode, sounds_like_money},
    proposal::ProposedColumn,
};

const MAX_PRECISION: u8 = 38;
/// Numbers are tried with this many decimals.
const TRIAL_SCALE: u8 = 18;
const TRIAL: FieldType = FieldType::Decimal { precision: MAX_PRECISION, scale: TRIAL_SCALE };
/// Later files get room for larger numbers, and for cents.
const SPARE_DIGITS: u8 = 3;
const LEAST: (u8, u8) = (15, 2);
const INT_DIGITS: u8 = 18;
const FLOAT_DIGITS: usize = 17;
/// In days since 1970: the years 1900 to 2199, and 2999 and 9999, which stand for no end.
const LIKELY_DAYS: [std::ops::Range<i64>; 3] = [-25_567..84_006, 375_835..376_200, 2_932_532..2_932_897];

const MARKS: [Spelling; 2] = [Spelling::DecimalPoint, Spelling::DecimalComma];
const ORDERS: [Spelling; 2] = [Spelling::DayFirst, Spelling::MonthFirst];

/// What the kind of file adds to its values.
#[derive(Clone, Copy)]
pub struct Context {
    pub presumes_point: bool,
    /// Whether `20270131` may be a date.
    pub has_compact_dates: bool,
}

/// A type, read in each of two rival spellings.
struct Trial {
    field_type: FieldType,
    spellings: [Spelling; 2],
    /// Whether every value so far could be read.
    holds: [bool; 2],
    /// Whether some value is another in each.
    differs: bool,
    /// The most digits before and after the decimal mark.
    digits: [(u8, u8); 2],
    has_value: bool,
    has_odd_year: bool,
    /// A value that ended it among many good ones.
    misfit: Option<String>,
}

/// What the values of one column have shown so far.
pub struct Guess {
    /// Date, timestamp, decimal, float and time.
    trials: [Trial; 5],
    has_value: bool,
    is_bool: bool,
    is_all_digits: bool,
    has_leading_zero: bool,
    /// A value such as `+49` or `12E3`, which a number would not give back.
    has_code: bool,
    has_exponent: bool,
    longest_mantissa: usize,
}

impl Default for Guess {
    fn default() -> Self {
        let trial = |(field_type, spellings)| Trial {
            field_type,
            spellings,
            holds: [true; 2],
            differs: false,
            digits: [(0, 0); 2],
            has_value: false,
            has_odd_year: false,
            misfit: None,
        };
        use FieldType::{Date, Float, Time, Timestamp};
        Self {
            trials: [(Date, ORDERS), (Timestamp, ORDERS), (TRIAL, MARKS), (Float, MARKS), (Time, ORDERS)]
                .map(trial),
            has_value: false,
            is_bool: true,
            is_all_digits: true,
            has_leading_zero: false,
            has_code: false,
            has_exponent: false,
            longest_mantissa: 0,
        }
    }
}

impl Guess {
    pub fn add(&mut self, texts: &ArrayRef) {
        if !self.is_bool && self.trials.iter().all(|trial| trial.holds == [false; 2]) {
            return;
        }
        let texts: Vec<_> = texts.as_string_view().iter().flatten().collect();
        for text in &texts {
            let (mantissa, exponent) =
                text.split_once(['e', 'E']).map_or((*text, None), |(a, b)| (a, Some(b)));
            let digits = mantissa.trim_start_matches('-').as_bytes();
            self.has_value = true;
            self.is_bool &= text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
            self.is_all_digits &= text.bytes().all(|byte| byte.is_ascii_digit());
            self.has_leading_zero |= matches!(digits, [b'0', b'0'..=b'9', ..]);
            self.has_exponent |= exponent.is_some();
            self.has_code |= exponent.is_some() && !text.contains(['.', ',', '+', '-'])
                || text.starts_with('+') && !text.contains(['.', ',']);
            let significant =
                digits.iter().filter(|byte| byte.is_ascii_digit()).skip_while(|&&byte| byte == b'0');
            self.longest_mantissa = self.longest_mantissa.max(significant.count());
        }
        self.trials.iter_mut().for_each(|trial| trial.add(&texts));
    }

    /// The first trial that all values have passed, and that would not change them.
    fn best(&self, name: &str, context: Context) -> Option<&Trial> {
        let is_number = !self.has_leading_zero && !self.has_code;
        let fits = |trial: &&Trial| match trial.field_type {
            FieldType::Time => !self.is_all_digits,
            FieldType::Float => is_number && self.has_exponent && self.longest_mantissa <= FLOAT_DIGITS,
            TRIAL => is_number,
            _ => {
                !self.is_all_digits
                    || context.has_compact_dates && !trial.has_odd_year && !sounds_like_a_code(name)
            }
        };
        self.trials.iter().filter(|trial| trial.has_value && trial.holds != [false; 2]).find(fits)
    }

    /// For a column such as SAP's dates, of which one is wrong.
    fn why_no_date(&self) -> Option<String> {
        let [date, ..] = &self.trials;
        date.misfit.as_ref().filter(|_| self.is_all_digits).map(|value| format!("{value} is no date"))
    }

    fn why_text(&self) -> Option<String> {
        if !self.has_value {
            return Some("no row has a value".to_owned());
        }
        if self.has_leading_zero && self.is_all_digits {
            return Some("keeps its leading zeros".to_owned());
        }
        let misfit = |trial: &Trial| {
            let noun =
                if trial.field_type.is_number() { "number".to_owned() } else { trial.field_type.to_string() };
            Some(format!("{} is no {noun}", trial.misfit.as_ref()?))
        };
        self.trials.iter().filter(|trial| trial.holds == [false; 2]).find_map(misfit)
    }
}

impl Trial {
    fn add(&mut self, texts: &[&str]) {
        let [one, other] = [0, 1].map(|side| self.holds[side].then(|| self.read(side, texts)).flatten());
        self.holds = [one.is_some(), other.is_some()];
        self.differs |= one.zip(other).is_some_and(|(one, other)| *one != *other);
    }

    fn read(&mut self, side: usize, texts: &[&str]) -> Option<ArrayRef> {
        let (mut spellings, mut bad) = (Spellings::default(), Vec::new());
        spellings.fix(self.spellings[side]);
        let mut column = Column::new(&self.field_type.into(), spellings);
        column.extend(texts.iter().map(|text| (0, Cell::Written(text))), |index, _| bad.push(index));
        if let Some(&first) = bad.first() {
            self.misfit =
                self.misfit.take().or_else(|| (bad.len() * 2 < texts.len()).then(|| quoted(texts[first])));
            return None;
        }
        let values = column.finish();
        self.has_value |= values.null_count() < values.len();
        let is_odd = |day: i64| !LIKELY_DAYS.iter().any(|likely| likely.contains(&day));
        if let Some(days) = values.as_primitive_opt::<Date32Type>() {
            self.has_odd_year |= days.iter().flatten().any(|day| is_odd(day.into()));
        } else if let Some(times) = values.as_primitive_opt::<TimestampMicrosecondType>() {
            self.has_odd_year |= times.iter().flatten().any(|micros| is_odd(micros / 86_400_000_000));
        } else if let Some(numbers) = values.as_primitive_opt::<Decimal128Type>() {
            let mark = if side == 0 { '.' } else { ',' };
            for (number, text) in numbers.values().iter().zip(texts) {
                self.count_digits(
                    side,
                    number.unsigned_abs(),
                    text.rsplit_once(mark).map_or("", |(_, rest)| rest),
                );
            }
        }
        Some(values)
    }

    /// Zeros at the end of the `written` decimals count, as they show what later values may have.
    fn count_digits(&mut self, side: usize, number: u128, written: &str) {
        let (before, after) = &mut self.digits[side];
        *before = (*before)
            .max(number.checked_ilog10().map_or(0, |log| (log as u8 + 1).saturating_sub(TRIAL_SCALE)));
        *after = (*after)
            .max(written.bytes().take_while(u8::is_ascii_digit).take(TRIAL_SCALE.into()).count() as u8);
        while !number.is_multiple_of(10_u128.pow((TRIAL_SCALE - *after).into())) {
            *after += 1;
        }
    }

    fn proven(&self) -> Option<Spelling> {
        (self.holds[0] != self.holds[1]).then(|| self.spellings[usize::from(self.holds[1])])
    }

    fn typed(&self, spelling: Spelling, is_money: bool) -> FieldType {
        match (self.field_type, self.digits[usize::from(spelling == self.spellings[1])]) {
            (TRIAL, (..=INT_DIGITS, 0)) if !is_money => FieldType::Int,
            // So long a whole number is more likely a code.
            (TRIAL, (before, 0)) if before > INT_DIGITS => FieldType::Text,
            (TRIAL, (before, after)) => {
                let scale = after.max(LEAST.1);
                FieldType::Decimal {
                    precision: (before + SPARE_DIGITS + scale).clamp(LEAST.0, MAX_PRECISION),
                    scale,
                }
            }
            (other, _) => other,
        }
    }
}

/// The columns, and the decimal mark to name in the source. A column that does not show its spelling
/// follows the others if they agree, as in a load.
pub fn decide(
    names: &[String],
    guesses: &[Guess],
    context: Context,
) -> (Vec<ProposedColumn>, Option<Spelling>) {
    let best: Vec<_> = names.iter().zip(guesses).map(|(name, guess)| guess.best(name, context)).collect();
    let is_shown = |spelling| best.iter().flatten().any(|trial| trial.proven() == Some(spelling));
    let agreed = |[one, other]: [Spelling; 2]| {
        (is_shown(one) != is_shown(other)).then(|| if is_shown(one) { one } else { other })
    };
    let presumed = (context.presumes_point && !is_shown(MARKS[1])).then_some(MARKS[0]);
    let column = |((name, guess), trial): ((&String, &Guess), &Option<&Trial>)| {
        let (field_type, remark) = match trial {
            _ if guess.has_value && guess.is_bool => (FieldType::Bool, None),
            None => (FieldType::Text, guess.why_text()),
            Some(_) if sounds_like_a_phone_or_postcode(name) => {
                (FieldType::Text, Some("later values may have leading zeros".to_owned()))
            }
            Some(trial) => {
                let either = (!trial.differs).then_some(trial.spellings[0]);
                let presumed = presumed.filter(|_| trial.spellings == MARKS);
                match trial.proven().or(either).or(agreed(trial.spellings)).or(presumed) {
                    Some(spelling) => {
                        let field_type = trial.typed(spelling, sounds_like_money(name));
                        let has_room = field_type != trial.typed(spelling, false);
                        let room = has_room.then(|| "whole numbers so far, but named like money".to_owned());
                        (field_type, room.or_else(|| guess.why_no_date()))
                    }
                    None => {
                        let [one, other] = trial.spellings;
                        let setting =
                            if trial.spellings == MARKS { "the source's `decimal`" } else { "a `format`" };
                        (
                            FieldType::Text,
                            Some(format!("could have {one} or {other}; another type needs {setting}")),
                        )
                    }
                }
            }
        };
        ProposedColumn { name: name.clone(), field_type, remark }
    };
    let columns = names.iter().zip(guesses).zip(&best).map(column).collect();
    (columns, agreed(MARKS).filter(|&mark| Some(mark) != presumed))
}
