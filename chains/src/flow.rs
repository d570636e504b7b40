//! Which step comes next: a state machine over the endings of steps, with no clock and no I/O.
//!
//! A link counts how often it has fired, and closes when its step can end no more. A step's join turns
//! the counts of its links into the number of times that it is due.

use std::collections::VecDeque;

use crate::{
    dag::{Condition, Dag, Node},
    definition::Join,
};

/// How one firing of a step ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Ending {
    Succeeded {
        branch: Option<String>,
    },
    Failed,
    /// Skipped on purpose; what follows goes on.
    Passed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Move {
    /// The step is due; its firings count from 1. Answer with [`Flow::end`].
    Start { step: usize, firing: u32 },
    /// The step lies on a branch that was not taken.
    Skip(usize),
    /// The step lies behind a failure.
    Block(usize),
    /// An expanded step fails because this member did.
    FailWith { step: usize, member: usize },
}

#[derive(Debug, Clone, Copy, Default)]
struct LinkState {
    fired: u32,
    blocked: bool,
}

#[derive(Debug, Clone, Default)]
struct StepState {
    links: Vec<LinkState>,
    /// Links that can still fire, and those among them that have not yet.
    open: usize,
    silent: usize,
    /// All firings of all links.
    fired: u32,
    started: u32,
    running: bool,
    failed: bool,
    closed: bool,
}

pub(crate) struct Flow<'a> {
    nodes: &'a [Node],
    steps: Vec<StepState>,
    stirred: VecDeque<usize>,
}

impl<'a> Flow<'a> {
    pub fn new(dag: &'a Dag) -> Self {
        let nodes = dag.nodes();
        let state = |node: &Node| {
            let count = node.links.len();
            StepState {
                links: vec![LinkState::default(); count],
                open: count,
                silent: count,
                ..StepState::default()
            }
        };
        let stirred = (0..nodes.len()).filter(|&step| nodes[step].links.is_empty()).collect();
        Self { nodes, steps: nodes.iter().map(state).collect(), stirred }
    }

    /// The next thing to do, or `None` until a step that was started ends.
    pub fn next(&mut self) -> Option<Move> {
        while let Some(step) = self.stirred.pop_front() {
            if let Some(next) = self.consider(step) {
                return Some(next);
            }
        }
        None
    }

    pub fn end(&mut self, step: usize, ending: &Ending) {
        let nodes = self.nodes;
        let link_of = |&(follower, index): &(usize, usize)| &nodes[follower].links[index].on;
        let failed = *ending == Ending::Failed;
        let tolerated = failed && nodes[step].def.may_fail;
        // A handler takes the failure over, so the way of success is then the branch not taken.
        let goes_on = tolerated && !nodes[step].followers.iter().any(|f| *link_of(f) == Condition::Failed);
        for follower in &nodes[step].followers {
            let fires = match (link_of(follower), ending) {
                (Condition::Ended, _) => true,
                (Condition::Failed, _) => failed,
                (Condition::Succeeded, _) => !failed || goes_on,
                (Condition::Branch(name), Ending::Succeeded { branch }) => branch.as_ref() == Some(name),
                (Condition::Branch(_), _) => false,
            };
            let state = &mut self.steps[follower.0];
            let link = &mut state.links[follower.1];
            link.blocked |= failed && !fires && !tolerated;
            if fires {
                state.silent -= usize::from(link.fired == 0);
                link.fired += 1;
                state.fired += 1;
            }
        }
        self.steps[step].running = false;
        self.steps[step].failed |= failed;
        self.stirred.push_back(step);
        self.stirred.extend(nodes[step].followers.iter().map(|&(follower, _)| follower));
    }

    fn consider(&mut self, step: usize) -> Option<Move> {
        let (node, state) = (&self.nodes[step], &self.steps[step]);
        if state.closed || state.running {
            return None;
        }
        if state.started < self.due(step) {
            let state = &mut self.steps[step];
            state.started += 1;
            state.running = true;
            return Some(Move::Start { step, firing: state.started });
        }
        if state.open > 0 && !(node.def.join == Join::First && state.started > 0) {
            return None;
        }
        if state.started > 0 {
            self.close(step, false);
            return None;
        }
        let failed_member =
            node.links.iter().map(|link| link.from).find(|&m| node.group && self.steps[m].failed);
        if let Some(member) = failed_member {
            self.steps[step].started = 1;
            self.end(step, &Ending::Failed);
            return Some(Move::FailWith { step, member });
        }
        let blocked = state.links.iter().any(|link| link.blocked);
        self.close(step, blocked);
        Some(if blocked { Move::Block(step) } else { Move::Skip(step) })
    }

    /// How many times the step should have started by now.
    fn due(&self, step: usize) -> u32 {
        let (node, state) = (&self.nodes[step], &self.steps[step]);
        match node.def.join {
            _ if node.links.is_empty() => 1,
            Join::First => state.fired.min(1),
            Join::Each => state.fired,
            Join::All if state.silent > 0 => 0,
            Join::All => {
                let guards = || node.links.iter().zip(&state.links).filter(|(link, _)| link.guard);
                let failures = || guards().filter(|(link, _)| link.on == Condition::Failed);
                let off_branch =
                    guards().any(|(link, state)| link.on != Condition::Failed && state.fired == 0);
                let nothing_to_handle =
                    failures().count() > 0 && failures().all(|(_, state)| state.fired == 0);
                if off_branch || nothing_to_handle {
                    return 0;
                }
                let live = state.links.iter().filter(|link| link.fired > 0 || link.blocked);
                live.map(|link| link.fired).min().unwrap_or(0)
            }
        }
    }

    fn close(&mut self, step: usize, blocked: bool) {
        self.steps[step].closed = true;
        for &(follower, index) in &self.nodes[step].followers {
            let state = &mut self.steps[follower];
            state.open -= 1;
            state.silent -= usize::from(state.links[index].fired == 0);
            state.links[index].blocked |=
                blocked && self.nodes[follower].links[index].on != Condition::Failed;
            self.stirred.push_back(follower);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{dag::Outline, definition::StepDef};

    /// Steps are `ID[!?] [first|each] LINK…`: `!` fails, `?` fails with `may_fail`; decisions say `yes`.
    /// The result lists what started, `-` before what was skipped and `#` before what was blocked.
    fn play(chain: &str) -> String {
        let outline = |step: &str| {
            let mut words: Vec<_> = step.split_whitespace().map(str::to_owned).collect();
            let name = words.remove(0);
            let join = match words.first().map(String::as_str) {
                Some("first") => Join::First,
                Some("each") => Join::Each,
                _ => Join::All,
            };
            let after = Some(words.split_off(usize::from(join != Join::All)));
            let def = StepDef {
                after,
                join,
                may_fail: name.ends_with('?'),
                description: Some(name.clone()),
                ..StepDef::default()
            };
            let default_id = name.trim_end_matches(['!', '?']).to_owned();
            Outline { def, default_id, branches: vec!["yes".into(), "no".into()], members: Vec::new() }
        };
        let dag = Dag::build(&chain.split(',').map(outline).collect::<Vec<_>>()).unwrap();
        let (mut flow, mut seen) = (Flow::new(&dag), Vec::new());
        while let Some(next) = flow.next() {
            let (mark, step) = match next {
                Move::Start { step, .. } => {
                    let fails = dag.nodes()[step].def.description.as_ref().unwrap().ends_with(['!', '?']);
                    flow.end(
                        step,
                        &if fails {
                            Ending::Failed
                        } else {
                            Ending::Succeeded { branch: Some("yes".into()) }
                        },
                    );
                    ("", step)
                }
                Move::Skip(step) => ("-", step),
                Move::Block(step) | Move::FailWith { step, .. } => ("#", step),
            };
            seen.push((step, format!("{mark}{}", dag.nodes()[step].id)));
        }
        seen.sort();
        seen.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn links_and_joins() {
        for (chain, expected) in [
            ("a, b a, c b", "a b c"),
            ("a!, b a, c b", "a #b #c"),
            ("a!, b a.failed, c a.ended, d a", "a b c #d"),
            ("a, b a.failed, c b, d a.ended", "a -b -c d"),
            ("a?, b a", "a b"),
            ("a?, b a, c a.failed, d b c", "a -b c d"),
            ("a, b!, c a b", "a b #c"),
            ("d, y d.yes, n d.no, m n, j y m", "d y -n -m j"),
            ("d, y d.yes, j y d.no", "d y j"),
            ("a, d, j a d.no", "a d -j"),
            ("d!, y d.yes", "d #y"),
            ("a!, b a, h a.failed b.failed", "a #b h"),
            ("a, b! a, h a.failed b.failed", "a b h"),
            ("a, b, h a b.failed", "a b -h"),
            ("a, b, j first a b, k j", "a b j k"),
            ("a!, b, j first a b", "a b j"),
            ("a!, b!, j first a b", "a b #j"),
            ("a, b, c!, j each a b c, k j, l first k", "a b c j j k k l"),
            ("a, b, c, j each a b, k j c", "a b c j j k"),
        ] {
            assert_eq!(play(chain), expected, "{chain}");
        }
    }
}
