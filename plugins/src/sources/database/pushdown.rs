//! A load's filter as SQL. The engine applies the filter in any case, so this may let too much through,
//! and leaves out what the database could judge otherwise.

use std::ops::Bound;

use engine::{RecordMode, source::Condition};

use super::layout::Layout;

/// A longer condition would cost more to plan than it saves.
const MOST_RANGES: usize = 200;
const MOST_VALUES: usize = 20_000;

/// How a database compares one column with values.
pub struct Comparison {
    pub column: String,
    /// What stands for the column in a test for equality, and in one for order.
    pub equal: String,
    pub ordered: String,
    /// Makes a constant of a value.
    pub constant: fn(&str) -> Option<String>,
    /// Whether values that differ may compare as equal, so that every bound must be inclusive.
    pub is_coarse: bool,
    /// A condition for rows that it cannot judge.
    pub doubtful: Option<String>,
}

/// `WHERE …`, or nothing.
pub fn clause(
    layout: &Layout<'_>,
    conditions: &[Condition],
    comparison: impl Fn(usize) -> Option<Comparison>,
) -> String {
    let test = |condition: &Condition| {
        let is_changed = layout.shape.fields[condition.field].round
            || layout.figures.contains(&condition.field) && layout.shape.process.allows(RecordMode::Before);
        // A deletion passes the conditions on fields that it lacks.
        let null = condition.null || !layout.shape.modes.names().is_empty();
        sql(condition, null, comparison(condition.field).filter(|_| !is_changed)?)
    };
    let tests: Vec<_> = conditions.iter().filter_map(test).collect();
    if tests.is_empty() { String::new() } else { format!(" WHERE {}", tests.join(" AND ")) }
}

fn sql(condition: &Condition, null: bool, comparison: Comparison) -> Option<String> {
    let Comparison { column, equal, ordered, constant, is_coarse, doubtful } = comparison;
    let constant = |value: &str| if value.contains('\0') { None } else { constant(value) };
    let side = |bound: &Bound<String>, sign: char| match bound {
        Bound::Unbounded => Some(format!("{column} IS NOT NULL")),
        // Only for these does every encoding have the same order.
        Bound::Included(value) | Bound::Excluded(value) if !value.is_ascii() => None,
        Bound::Excluded(value) if !is_coarse => Some(format!("{ordered} {sign} {}", constant(value)?)),
        Bound::Included(value) | Bound::Excluded(value) => {
            Some(format!("{ordered} {sign}= {}", constant(value)?))
        }
    };
    let (mut values, mut tests) = (Vec::new(), Vec::new());
    for range in &condition.ranges {
        match range {
            (Bound::Included(from), Bound::Included(to)) if from == to => values.push(constant(from)?),
            (from, to) => tests.push(format!("{} AND {}", side(from, '>')?, side(to, '<')?)),
        }
    }
    if tests.len() > MOST_RANGES || values.len() > MOST_VALUES {
        return None;
    }
    tests.extend((!values.is_empty()).then(|| format!("{equal} IN ({})", values.join(", "))));
    tests.extend(null.then(|| format!("{column} IS NULL")).into_iter().chain(doubtful));
    Some(if tests.is_empty() { "1 = 0".to_owned() } else { format!("({})", tests.join(" OR ")) })
}
