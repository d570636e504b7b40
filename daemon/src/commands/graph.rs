//! `graph`

use chains::{Chain, Condition, definition::Join};
use serde::{Deserialize, Serialize};

use crate::{
    failure::Result,
    host::Host,
    operation::Operation,
    output::{self, Json},
    session::Session,
};

/// Show a chain's steps and links, as text, Mermaid or DOT
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// The chain to show
    chain: String,
    /// How to write it
    #[arg(long, value_enum, default_value = "text")]
    #[serde(skip)]
    format: Format,
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Mermaid,
    Dot,
}

#[derive(Serialize, Deserialize)]
pub struct Graph {
    pub chain: String,
    pub steps: Vec<Vertex>,
}

#[derive(Serialize, Deserialize)]
pub struct Vertex {
    pub id: String,
    pub description: Option<String>,
    /// `first` or `each`, where it is not `all`.
    pub join: Option<String>,
    pub after: Vec<Edge>,
}

#[derive(Serialize, Deserialize)]
pub struct Edge {
    pub step: String,
    /// The index of that step.
    pub index: usize,
    /// `failed`, `ended` or a branch, where it is not success.
    pub on: Option<String>,
}

impl Operation for Args {
    const PATH: &str = "/graph";
    const CHANGES: bool = false;
    type Reply = Graph;

    async fn perform(self, host: &Host) -> Result<Graph> {
        Ok(Graph::of(&*host.project().require_chain(&self.chain)?))
    }
}

impl Graph {
    pub fn of(chain: &Chain) -> Self {
        let edge = |link: &chains::Link| {
            let on = match &link.on {
                Condition::Succeeded => None,
                Condition::Failed => Some("failed"),
                Condition::Ended => Some("ended"),
                Condition::Branch(name) => Some(name.as_str()),
            };
            Edge {
                step: chain.dag.nodes()[link.from].id.clone(),
                index: link.from,
                on: on.map(str::to_owned),
            }
        };
        let vertex = |node: &chains::Node| {
            let join = match node.def.join {
                Join::All => None,
                Join::First => Some("first".to_owned()),
                Join::Each => Some("each".to_owned()),
            };
            Vertex {
                id: node.id.clone(),
                description: node.def.description.clone(),
                join,
                after: node.links.iter().map(edge).collect(),
            }
        };
        Self { chain: chain.name.clone(), steps: chain.dag.nodes().iter().map(vertex).collect() }
    }

    fn text(&self) -> String {
        let row = |step: &Vertex| {
            let link = |edge: &Edge| {
                edge.on.as_ref().map_or_else(|| edge.step.clone(), |on| format!("{}.{on}", edge.step))
            };
            let join = output::cell(step.join.as_ref().map(|join| format!("{join} of ")));
            let after = if step.after.is_empty() {
                "(start)".to_owned()
            } else {
                join + &step.after.iter().map(link).collect::<Vec<_>>().join(", ")
            };
            [step.id.clone(), after, output::cell(step.description.as_ref())]
        };
        output::table(["STEP", "AFTER", ""], self.steps.iter().map(row))
    }

    /// Nodes are named by number, so that ids appear only as quoted labels.
    fn lines(
        &self,
        node: impl Fn(usize, &str) -> String,
        edge: impl Fn(usize, usize, Option<&str>) -> String,
    ) -> String {
        let label = |step: &Vertex| {
            step.join.as_ref().map_or_else(|| step.id.clone(), |join| format!("{} ({join})", step.id))
        };
        let nodes = self.steps.iter().enumerate().map(|(index, step)| node(index, &label(step)));
        let edges = self
            .steps
            .iter()
            .enumerate()
            .flat_map(|(to, step)| step.after.iter().map(move |link| (to, link)));
        nodes
            .chain(edges.map(|(to, link)| edge(link.index, to, link.on.as_deref())))
            .map(|line| format!("\n    {line}"))
            .collect()
    }

    fn mermaid(&self) -> String {
        let plain = |c: char| c.is_alphanumeric() || " _-()".contains(c);
        let quoted = |text: &str| {
            text.chars()
                .map(|c| if plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) })
                .collect::<String>()
        };
        let lines = self.lines(
            |index, label| format!("s{index}[\"{}\"]", quoted(label)),
            |from, to, on| {
                format!("s{from} -->{} s{to}", output::cell(on.map(|on| format!("|\"{}\"|", quoted(on)))))
            },
        );
        format!("flowchart TD{lines}")
    }

    fn dot(&self) -> String {
        let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let lines = self.lines(
            |index, label| format!("s{index} [label={}];", quoted(label)),
            |from, to, on| {
                format!("s{from} -> s{to}{};", output::cell(on.map(|on| format!(" [label={}]", quoted(on)))))
            },
        );
        format!("digraph {} {{\n    node [shape=box];{lines}\n}}", quoted(&self.chain))
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let text = match self.format {
            Format::Text => Graph::text,
            Format::Mermaid => Graph::mermaid,
            Format::Dot => Graph::dot,
        };
        self.json.print(&session.ask(self).await?, text)
    }
}
