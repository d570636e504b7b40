//! Finds the name that was probably meant.

use chains::{Problem, Unknown};

/// More candidates than this are not listed.
const MAX_LISTED: usize = 20;

pub fn closest(Unknown { name, known }: &Unknown) -> Option<&str> {
    let name = name.to_lowercase();
    let reach = (name.chars().count() / 3).max(1);
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let extends = name.len().min(candidate.len()) >= 4
            && (candidate.starts_with(&name) || name.starts_with(&candidate));
        let near = name.len().abs_diff(candidate.len()) <= reach;
        let edits = if near { strsim::osa_distance(&name, &candidate) } else { usize::MAX };
        if edits <= reach { Some(edits) } else { extends.then_some(reach + 1) }
    };
    known
        .iter()
        .filter_map(|candidate| Some((distance(candidate)?, candidate.as_str())))
        .min()
        .map(|(_, name)| name)
}

/// A suggestion if there is a good one, else the problem's own help, else the names that there are.
pub fn help_for(problem: &Problem) -> Option<String> {
    let Some(unknown) = &problem.unknown else { return problem.help.clone() };
    let listed = || {
        (1..=MAX_LISTED)
            .contains(&unknown.known.len())
            .then(|| format!("choose from {}", unknown.known.join(", ")))
    };
    closest(unknown)
        .map(|name| format!("did you mean `{name}`?"))
        .or_else(|| problem.help.clone())
        .or_else(listed)
}
