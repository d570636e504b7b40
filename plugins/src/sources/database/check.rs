//! The faults in the definition of a database source.

use engine::{DeltaProcess, Problem, Unknown, Variables};

use super::{generic::Scale, query};
use crate::sources::settings::Interval;
use crate::{
    connection::Connection,
    sources::{SourceDef, shape::folded},
};

const DAY_SECONDS: u64 = 86_400;

pub fn check(def: &SourceDef, _: &str, variables: &dyn Variables) -> Vec<Problem> {
    let mut problems = Vec::from_iter(query::relation(def, variables).err());
    let mut refuse =
        |key: &str, why: String, help: &str| problems.push(Problem::new(why).help(help).under(&[key]));
    let process = def.process();
    if def.safety.is_some() && def.delta_field.is_none() {
        refuse("safety", "`safety` widens or delays a delta by `delta_field`".into(), "leave it out");
    }
    let overwrites = process.sends_after_images();
    if def.key.is_some() && (def.delta_field.is_none() || overwrites) {
        let why = "a source's `key` is for a delta by `delta_field` whose rows add up";
        refuse("key", why.into(), "leave it out; the store has the key");
    }
    for name in def.key.iter().flat_map(|key| key.iter()) {
        if !def.fields.keys().any(|own| folded(own) == folded(name)) {
            refuse("key", format!("the source has no field `{name}`"), "name fields that it reads");
        }
    }
    if def.cdc {
        let idle = [
            ("query", def.query.is_some()),
            ("delta_field", def.delta_field.is_some()),
            ("record_mode", def.record_mode.is_some()),
        ];
        for (key, _) in idle.into_iter().filter(|(_, given)| *given) {
            refuse(
                key,
                format!("`cdc` reads the changes of a table from the log, and takes no `{key}`"),
                "leave one of the two out",
            );
        }
        if def.binding().is_ok_and(|binding| matches!(binding.connection, Connection::Sqlite(_))) {
            refuse("cdc", "`cdc` needs PostgreSQL".into(), "read SQLite whole, or by a `delta_field`");
        }
        if !matches!(process, DeltaProcess::AfterDelete | DeltaProcess::BeforeAfter) {
            let help = "leave `delta` out, or write `before_after` for a table with REPLICA IDENTITY FULL";
            refuse(
                "delta",
                format!("`cdc` also delivers deletions, which `delta: {process}` has none of"),
                help,
            );
        }
    } else if let Some(name) = &def.delta_field {
        if process == DeltaProcess::Full {
            let help = "write `delta: after`, or `delta: new` if rows never change";
            refuse(
                "delta",
                "a source with a `delta_field` delivers changes, not its whole state".into(),
                help,
            );
        }
        problems.extend(check_delta_field(def, name).err());
    } else if process != DeltaProcess::Full {
        let help = "name the column that shows it with `delta_field`, or write `cdc: true`";
        refuse("delta", format!("`delta: {process}` needs a way to tell which rows are new"), help);
    }
    problems
}

fn check_delta_field(def: &SourceDef, name: &str) -> Result<(), Problem> {
    let Some((_, field)) = def.fields.iter().find(|(own, _)| folded(own) == folded(name)) else {
        let problem = Problem::new(format!("the source has no field `{name}`"));
        return Err(problem.unknown(Unknown::new(name, def.fields.keys())).under(&["delta_field"]));
    };
    let scale = Scale::of(field.field_type).ok_or_else(|| {
        Problem::new(format!("`{name}` is {}, so it cannot show what is new", field.field_type))
            .help("take a timestamp, a date or a whole number; `fields` can give a text one of those types")
            .under(&["delta_field"])
    })?;
    let Some(safety) = def.safety else { return Ok(()) };
    let intervals = [("lower", safety.lower), ("upper", safety.upper)];
    let mut longest = 0;
    for (key, interval) in intervals.into_iter().filter_map(|(key, interval)| Some((key, interval?))) {
        let wrong = match (interval, scale) {
            (Interval::Time(_), Scale::Counter) => "is a counter, so its interval is a number, such as 100",
            (Interval::Steps(1..), Scale::Days | Scale::Micros) => {
                "is a time, so its interval needs a unit, as in 10m or 1d"
            }
            (Interval::Time(span), _) => {
                longest = span.0.as_secs().max(longest);
                continue;
            }
            (Interval::Steps(_), _) => continue,
        };
        return Err(Problem::new(format!("`{name}` {wrong}")).under(&["safety", key]));
    }
    if scale == Scale::Days && longest < DAY_SECONDS {
        return Err(Problem::new(format!(
            "`{name}` is a date, so one of the intervals must be a day or more"
        ))
        .help("write `lower: 1d` or `upper: 1d`, or leave `safety` out")
        .under(&["safety"]));
    }
    let overwrites = def.process().sends_after_images();
    if scale.ticks(safety.lower) > 0 && !overwrites {
        return Err(Problem::new(format!(
            "`lower` reads rows again, and those of `delta: {}` add up",
            def.process()
        ))
        .help("wait for late rows with `upper` instead")
        .under(&["safety", "lower"]));
    }
    Ok(())
}
