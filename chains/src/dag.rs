//! The steps of a chain as a graph: ids given, links resolved, loops refused.

use std::collections::{HashMap, HashSet, VecDeque};

use petgraph::{
    algo::{has_path_connecting, kosaraju_scc, toposort},
    graph::{DiGraph, NodeIndex},
};

use crate::{
    definition::{Join, StepDef},
    problem::Problem,
};

const MAX_STEPS: usize = 100_000;
/// `join: each` multiplies the firings of everything behind it.
const MAX_FIRINGS: u64 = 10_000;

/// A step as written, with what its type says of it.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    pub def: StepDef,
    pub default_id: String,
    /// The branches of a decision.
    pub branches: Vec<String>,
    /// The steps that this one expands to: each one's default id, and the earlier members that it follows.
    pub members: Vec<(String, Vec<usize>)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    Succeeded,
    Failed,
    Ended,
    Branch(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    pub from: usize,
    pub on: Condition,
    /// A branch or a failure that the step depends on, as opposed to one of several ways that meet in it.
    pub(crate) guard: bool,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub id: String,
    /// Its place among the steps as written. A member has that of the step which it came from.
    pub place: usize,
    pub def: StepDef,
    pub links: Vec<Link>,
    /// It closes an expanded step: its links come from the members, and it fails with them.
    pub(crate) group: bool,
    /// The nodes that link to this one, each with the index of that link.
    pub(crate) followers: Vec<(usize, usize)>,
}

/// The nodes are in written order, with the members of an expanded step before it.
#[derive(Debug, Clone)]
pub struct Dag {
    nodes: Vec<Node>,
    by_id: HashMap<String, usize>,
    graph: DiGraph<(), ()>,
}

impl Dag {
    pub fn build(outlines: &[Outline]) -> Result<Self, Vec<Problem>> {
        if outlines.is_empty() {
            return Err(vec![
                Problem::new("the chain has no steps").help("list them under `steps`").at("steps"),
            ]);
        }
        if outlines.len() > MAX_STEPS {
            let problem = Problem::new(format!("the chain has more than {MAX_STEPS} steps"));
            return Err(vec![problem.help("split it, and call the parts with `chain`").at("steps")]);
        }
        let mut dag = Self { nodes: Vec::new(), by_id: HashMap::new(), graph: DiGraph::new() };
        let mut problems = Vec::new();
        let shared = dag.add_nodes(outlines, &mut problems);
        dag.add_links(outlines, &shared, &mut problems);
        match toposort(&dag.graph, None) {
            Ok(order) => problems.extend(dag.too_many_firings(&order)),
            Err(_) => problems.extend(loops(&dag.graph).iter().map(|steps| dag.loop_problem(steps))),
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        dag.mark_guards();
        Ok(dag)
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn find(&self, id: &str) -> Option<usize> {
        self.by_id.get(&id.to_lowercase()).copied()
    }

    /// Whether `later` is `earlier` or lies behind it.
    pub fn leads_to(&self, earlier: usize, later: usize) -> bool {
        has_path_connecting(&self.graph, NodeIndex::new(earlier), NodeIndex::new(later), None)
    }

    /// Returns the default ids that several steps wanted; all but the first got a number.
    fn add_nodes(&mut self, outlines: &[Outline], problems: &mut Vec<Problem>) -> HashSet<String> {
        let given: HashSet<_> =
            outlines.iter().filter_map(|o| Some(o.def.id.as_ref()?.to_lowercase())).collect();
        let mut uses = HashMap::<String, usize>::new();
        let mut unused = |wanted: &str, taken: &HashMap<String, usize>| loop {
            let count = uses.entry(wanted.to_lowercase()).and_modify(|count| *count += 1).or_insert(1);
            let id = if *count == 1 { wanted.to_owned() } else { format!("{wanted}_{count}") };
            if !given.contains(&id.to_lowercase()) && !taken.contains_key(&id.to_lowercase()) {
                return id;
            }
        };
        for (place, outline) in outlines.iter().enumerate() {
            for (wanted, _) in &outline.members {
                self.add(unused(wanted, &self.by_id), place, outline.def.clone(), false);
            }
            let id = outline.def.id.clone().unwrap_or_else(|| unused(&outline.default_id, &self.by_id));
            if id.trim().is_empty() {
                problems.push(Problem::new("the step's id is empty").at("id").in_step(place));
            } else if self.find(&id).is_some() {
                let problem =
                    Problem::new(format!("two steps have the id `{id}`")).help("rename one of them");
                problems.push(problem.at("id").in_step(place));
            }
            self.add(id, place, outline.def.clone(), !outline.members.is_empty());
        }
        uses.into_iter().filter(|(id, count)| *count > 1 && !given.contains(id)).map(|(id, _)| id).collect()
    }

    fn add(&mut self, id: String, place: usize, def: StepDef, group: bool) {
        self.by_id.entry(id.to_lowercase()).or_insert(self.nodes.len());
        self.nodes.push(Node { id, place, def, links: Vec::new(), group, followers: Vec::new() });
        self.graph.add_node(());
    }

    fn add_links(&mut self, outlines: &[Outline], shared: &HashSet<String>, problems: &mut Vec<Problem>) {
        let plain = |from| Link { from, on: Condition::Succeeded, guard: false };
        let mut first: usize = 0;
        for (place, outline) in outlines.iter().enumerate() {
            let mut links = Vec::new();
            if outline.def.after.is_none() {
                links.extend(first.checked_sub(1).map(plain));
            }
            let mut seen = HashSet::new();
            for (item, text) in outline.def.after.iter().flatten().enumerate() {
                match self.read_link(text, outlines, shared) {
                    Ok(link) => links.extend(seen.insert(text.to_lowercase()).then_some(link)),
                    Err(problem) => problems.push(problem.at(item).at("after").in_step(place)),
                }
            }
            let own = first + outline.members.len();
            for (member, (_, earlier)) in (first..).zip(&outline.members) {
                if earlier.is_empty() {
                    self.link(member, links.clone());
                } else {
                    self.nodes[member].def.join = Join::All;
                    self.link(member, earlier.iter().map(|index| plain(first + index)).collect());
                }
            }
            if own > first {
                self.nodes[own].def.join = Join::All;
                links = (first..own).map(plain).collect();
            }
            self.link(own, links);
            first = own + 1;
        }
    }

    fn link(&mut self, node: usize, links: Vec<Link>) {
        for (index, link) in links.iter().enumerate() {
            self.nodes[link.from].followers.push((node, index));
            self.graph.add_edge(NodeIndex::new(link.from), NodeIndex::new(node), ());
        }
        self.nodes[node].links = links;
    }

    fn read_link(&self, text: &str, outlines: &[Outline], shared: &HashSet<String>) -> Result<Link, Problem> {
        let (id, suffix) = match text.rsplit_once('.') {
            Some((id, suffix)) if self.find(text).is_none() => (id, Some(suffix.to_lowercase())),
            _ => (text, None),
        };
        let from =
            self.find(id).ok_or_else(|| Problem::unknown("step", id, self.nodes.iter().map(|n| &n.id)))?;
        if shared.contains(&id.to_lowercase()) {
            return Err(Problem::new(format!("`{id}` could mean several steps"))
                .help("give the one you mean an `id`"));
        }
        let branches = &outlines[self.nodes[from].place].branches;
        let on = match suffix.as_deref() {
            None => Condition::Succeeded,
            Some("failed") => Condition::Failed,
            Some("ended") => Condition::Ended,
            Some(name) => branches
                .iter()
                .find(|b| b.to_lowercase() == name)
                .cloned()
                .map(Condition::Branch)
                .ok_or_else(|| {
                    let known = branches.iter().map(String::as_str).chain(["failed", "ended"]);
                    Problem::unknown("link", text, known.map(|suffix| format!("{id}.{suffix}")))
                })?,
        };
        Ok(Link { from, on, guard: false })
    }

    fn mark_guards(&mut self) {
        for node in 0..self.nodes.len() {
            for index in 0..self.nodes[node].links.len() {
                let links = &self.nodes[node].links;
                let Link { from, on: Condition::Failed | Condition::Branch(_), .. } = links[index] else {
                    continue;
                };
                let other_way = |(other, link): (usize, &Link)| {
                    let both_failures = link.on == Condition::Failed && links[index].on == Condition::Failed;
                    other != index && !both_failures && self.leads_to(from, link.from)
                };
                self.nodes[node].links[index].guard = !links.iter().enumerate().any(other_way);
            }
        }
    }

    fn too_many_firings(&self, order: &[NodeIndex]) -> Option<Problem> {
        let mut firings = vec![1; self.nodes.len()];
        for index in order.iter().map(|index| index.index()) {
            let node = &self.nodes[index];
            let incoming = node.links.iter().map(|link| firings[link.from]);
            firings[index] = match node.def.join {
                Join::All => incoming.max().unwrap_or(1),
                Join::First => 1,
                Join::Each => incoming.sum::<u64>().max(1),
            };
            if firings[index] > MAX_FIRINGS {
                let message =
                    format!("step `{}` could run more than {MAX_FIRINGS} times in one run", node.id);
                return Some(
                    Problem::new(message).help("use `join: all` here").at("join").in_step(node.place),
                );
            }
        }
        None
    }

    fn loop_problem(&self, steps: &[usize]) -> Problem {
        let ids: Vec<_> = steps.iter().map(|&step| self.nodes[step].id.as_str()).collect();
        Problem::new(format!("steps wait for each other in a cycle: {}", ids.join(" -> ")))
            .help("take one of these links out; a step without `after` follows the one above it")
            .at("after")
            .in_step(self.nodes[steps[0]].place)
    }
}

/// A shortest loop through the first node of each knot in `graph`, with that node at both ends.
pub(crate) fn loops(graph: &DiGraph<(), ()>) -> Vec<Vec<usize>> {
    let shortest = |knot: Vec<NodeIndex>| {
        let start = *knot.iter().min()?;
        let inside: HashSet<_> = knot.into_iter().collect();
        let (mut came_from, mut queue) = (HashMap::new(), VecDeque::from([start]));
        while !came_from.contains_key(&start) {
            let node = queue.pop_front()?;
            for next in graph.neighbors(node).filter(|next| inside.contains(next)) {
                came_from.entry(next).or_insert_with(|| {
                    queue.push_back(next);
                    node
                });
            }
        }
        let mut path = vec![start, came_from[&start]];
        while let Some(&last) = path.last().filter(|&&last| last != start) {
            path.push(came_from[&last]);
        }
        Some(path.into_iter().rev().map(NodeIndex::index).collect())
    };
    kosaraju_scc(graph).into_iter().filter_map(shortest).collect()
}
