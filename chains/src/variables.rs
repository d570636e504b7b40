//! `${…}` in settings: found in a text and resolved to typed values.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
};

use chrono::{Datelike, Days, NaiveDate};
use serde::{Deserialize, Serialize};

use crate::{
    problem::Problem,
    record::RunId,
    span::{DateOffset, Span},
};

const DATES: [&str; 5] = ["date", "week_start", "month_start", "month_end", "year_start"];

/// A run's parameters, by name in lower case.
pub type Params = BTreeMap<String, String>;

/// A setting's text, which may hold variables.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Template(pub String);

/// A length of time in a step's setting, which a variable may give.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Template")]
pub struct SpanSetting(Template);

impl SpanSetting {
    /// A parameter with no default has no sample, and shows its faults only in a run.
    pub fn check(&self, samples: &Variables) -> Result<(), Problem> {
        match samples.text(&self.0.0)? {
            text if !text.contains(char::is_numeric) && self.0.0.contains("params.") => Ok(()),
            _ => self.resolve(samples).map(drop),
        }
    }

    pub fn resolve(&self, variables: &Variables) -> Result<Span, Problem> {
        variables.text(&self.0.0)?.parse().map_err(Problem::new)
    }
}

impl TryFrom<Template> for SpanSetting {
    type Error = String;

    fn try_from(text: Template) -> Result<Self, String> {
        if !text.0.contains("${") {
            text.0.parse::<Span>()?;
        }
        Ok(Self(text))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Text(String),
    Int(i64),
    Date(NaiveDate),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Date(date) => date.fmt(f),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// What stands between `${` and `}`.
    Variable(&'a str),
}

impl<'a> Piece<'a> {
    /// Splits `text` at its variables. `$${` stands for a plain `${`.
    pub fn split(text: &'a str) -> Result<Vec<Self>, Problem> {
        let (mut pieces, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                pieces.extend([Self::Text(before), Self::Text("${")]);
                rest = after;
                continue;
            }
            let unclosed =
                || Problem::new("a `${` is never closed").help("add the `}`, or write `$${` for the text");
            let (variable, after) = after.split_once('}').ok_or_else(unclosed)?;
            pieces.extend([Self::Text(before), Self::Variable(variable)]);
            rest = after;
        }
        pieces.push(Self::Text(rest));
        pieces.retain(|piece| *piece != Self::Text(""));
        Ok(pieces)
    }
}

/// The variables of one run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Variables {
    pub date: NaiveDate,
    pub run: RunId,
    /// The parameters that were given. They are plain values.
    pub params: Params,
    /// Resolved when used, so that what they take from the environment is never stored.
    pub defaults: Params,
}

impl Variables {
    /// With no parameters.
    pub fn plain(run: RunId, date: NaiveDate) -> Self {
        Self { date, run, params: Params::new(), defaults: Params::new() }
    }

    /// Samples to check settings with, in which the parameters that have no default are of each kind in
    /// turn. A setting is wrong only if it fails with all.
    pub fn stand_ins(&self) -> impl Iterator<Item = Self> {
        let needed = self.defaults.values().any(String::is_empty);
        ["1", "2000-01-01", "12:00", "1s", "true"].into_iter().filter(move |_| needed).map(|value| {
            let mut samples = self.clone();
            samples
                .defaults
                .values_mut()
                .filter(|default| default.is_empty())
                .for_each(|default| value.clone_into(default));
            samples
        })
    }

    pub fn param_names(&self) -> impl Iterator<Item = &String> {
        self.params.keys().chain(self.defaults.keys().filter(|name| !self.params.contains_key(*name)))
    }

    pub fn param(&self, name: &str) -> Result<String, Problem> {
        match (self.params.get(&name.to_lowercase()), self.defaults.get(&name.to_lowercase())) {
            (Some(given), _) => Ok(given.clone()),
            (None, Some(default)) => Self::plain(self.run, self.date).text(default),
            (None, None) => Err(Problem::unknown("parameter", name, self.param_names())
                .help("list it under the chain's `params`")),
        }
    }

    /// Whether `variable` is meant to be one of ours, be it right or wrong.
    pub fn claims(variable: &str) -> bool {
        let name = leading_name(variable.trim());
        name.contains('.') || name == "run" || DATES.contains(&name)
    }

    /// `text` with each variable's value written out.
    pub fn text(&self, text: &str) -> Result<String, Problem> {
        let written = |piece| match piece {
            Piece::Text(text) => Ok(text.to_owned()),
            Piece::Variable(variable) => self.resolve(variable).map(|value| value.to_string()),
        };
        Piece::split(text)?.into_iter().map(written).collect()
    }

    pub fn resolve(&self, variable: &str) -> Result<Value, Problem> {
        let variable = variable.trim_start();
        if let Some(name) = variable.strip_prefix("env.").map(str::trim) {
            return std::env::var(name).map(Value::Text).map_err(|_| {
                Problem::new(format!("the environment variable `{name}` is not set"))
                    .help("set it for the process that runs the chains")
            });
        }
        if let Some(name) = variable.strip_prefix("params.").map(str::trim) {
            return self.param(name).map(Value::Text);
        }
        if variable.trim_end() == "run" {
            return Ok(Value::Int(self.run.0));
        }
        let (expression, format) = variable.split_once(':').map_or((variable, None), |(e, f)| (e, Some(f)));
        let date = self.date_of(expression)?;
        let Some(format) = format else { return Ok(Value::Date(date)) };
        let mut text = String::new();
        write!(text, "{}", date.format(format)).map_err(|_| {
            Problem::new(format!("`{format}` is no format for a date")).help("write one such as %Y%m%d")
        })?;
        Ok(Value::Text(text))
    }

    /// Months move the business date before its period is taken, so that `month_end - 1m` is a month's end.
    fn date_of(&self, expression: &str) -> Result<NaiveDate, Problem> {
        let name = leading_name(expression);
        if !DATES.contains(&name) {
            let known = DATES.into_iter().chain(["run", "params.NAME", "env.NAME"]);
            return Err(Problem::unknown("variable", expression.trim(), known));
        }
        let offset = DateOffset::try_from(expression[name.len()..].to_owned()).map_err(Problem::new)?;
        let moved = || match name {
            "week_start" => {
                let day = DateOffset { days: 0, ..offset }.apply(self.date)?;
                let monday = day.checked_sub_days(Days::new(day.weekday().num_days_from_monday().into()))?;
                DateOffset { months: 0, ..offset }.apply(monday)
            }
            "month_start" => offset.apply(self.date.with_day(1)?),
            "month_end" => {
                DateOffset { months: offset.months + 1, days: offset.days - 1 }.apply(self.date.with_day(1)?)
            }
            "year_start" => offset.apply(self.date.with_ordinal(1)?),
            _ => offset.apply(self.date),
        };
        moved().ok_or_else(|| Problem::new(format!("`${{{expression}}}` lies outside the calendar")))
    }
}

fn leading_name(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(date: &str) -> Variables {
        Variables {
            params: [("x".into(), "${run}".into())].into(),
            ..Variables::plain(RunId(7), date.parse().unwrap())
        }
    }

    #[test]
    fn variables_resolve() {
        for (date, text, expected) in [
            ("2027-03-01", "${date - 1d}", "2027-02-28"),
            ("2027-03-31", "${date-1m}", "2027-02-28"),
            ("2027-04-15", "${month_end - 1m}", "2027-03-31"),
            ("2027-02-10", "${month_end + 1y}", "2028-02-29"),
            ("2027-02-10", "${month_start - 1d}", "2027-01-31"),
            ("2027-01-03", "${week_start} ${week_start - 1w}", "2026-12-28 2026-12-21"),
            ("2027-05-06", "${year_start + 1m + 1d}", "2027-02-02"),
            ("2027-05-06", "a_${date - 1d:%Y%m%d}_${run}.csv", "a_20270505_7.csv"),
            ("2027-05-06", "${params.X} $${date}", "${run} ${date}"),
        ] {
            assert_eq!(on(date).text(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn wrong_variables_are_refused() {
        for text in [
            "${dat}",
            "${date",
            "${date - 1}",
            "${date - 1h}",
            "${date:%H}",
            "${date:%}",
            "${params.y}",
            "${}",
        ] {
            assert!(on("2027-01-01").text(text).is_err(), "{text}");
        }
    }
}
