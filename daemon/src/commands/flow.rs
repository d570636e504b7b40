//! `flow`

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use engine::{Actor, Dtp, Kind, Model, Outlook, RequestInfo, Status, Table};
use plugins::Warehouse;
use serde::{Deserialize, Serialize};

use crate::{
    failure::Result,
    host::Host,
    operation::Operation,
    output::{self, Json, cell},
    session::Session,
};

/// Show the data flow: each DTP with the rows that wait for it and its error stack
#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// Only this DTP, or those that read or write this object
    pub name: Option<String>,
    #[command(flatten)]
    #[serde(skip)]
    pub json: Json,
}

#[derive(Serialize, Deserialize)]
pub struct Flow {
    pub objects: Vec<Object>,
    pub dtps: Vec<Transfer>,
}

#[derive(Serialize, Deserialize)]
pub struct Object {
    pub name: String,
    pub kind: Kind,
    /// The objects that a view reads.
    pub reads: BTreeSet<String>,
    pub requests: usize,
    pub red: usize,
    pub last_request: Option<DateTime<Utc>>,
}

#[derive(Serialize, Deserialize)]
pub struct Transfer {
    pub name: String,
    pub from: String,
    pub to: String,
    pub delta: bool,
    pub lookups: BTreeSet<String>,
    /// The rows that it has not fetched, before the filter. None wait for a full DTP, which reads all each time.
    pub waiting: Option<u64>,
    /// The rows on its error stack.
    pub errors: u64,
    /// Its resolved filter, what holds it up, or why it could not run now.
    pub notes: Vec<String>,
}

impl Operation for Args {
    const PATH: &str = "/flow";
    const CHANGES: bool = false;
    type Reply = Flow;

    async fn perform(self, host: &Host) -> Result<Flow> {
        let project = host.project();
        let warehouse = project.warehouse()?;
        let mut flow = host.engine(&Actor::Onlooker, |engine, context| {
            engine.outlook(context, |outlook| Flow::of(warehouse, &outlook, self.name.as_deref()))
        })?;
        for note in flow.dtps.iter_mut().flat_map(|dtp| &mut dtp.notes) {
            *note = chains::Library::secrets(&*project).mask(note);
        }
        Ok(flow)
    }
}

impl Flow {
    fn of(warehouse: &Warehouse, outlook: &Outlook<'_>, only: Option<&str>) -> engine::Result<Self> {
        let model = &warehouse.model;
        if let Some(name) = only.filter(|name| model.dtp(name).is_err()) {
            model.anything(name)?;
        }
        let wanted = |name: &str| only.is_none_or(|only| only.to_lowercase() == name.to_lowercase());
        let touches = |dtp: &&Dtp| wanted(&dtp.name) || wanted(&dtp.source.name) || wanted(&dtp.target.name);
        let mut dtps: Vec<_> =
            model.dtps().filter(touches).map(|dtp| Transfer::of(model, outlook, dtp)).collect();
        let (targets, mut objects): (BTreeSet<_>, _) =
            (dtps.iter().map(|dtp| dtp.to.clone()).collect(), Vec::new());
        for table in model.tables().filter(|table| wanted(&table.name) || targets.contains(&table.name)) {
            let requests =
                if table.kind == Kind::View { Vec::new() } else { outlook.requests(&table.name)? };
            for dtp in dtps.iter_mut().filter(|dtp| dtp.to == table.name) {
                let own =
                    |request: &&RequestInfo| is_live(request) && request.dtp.as_ref() == Some(&dtp.name);
                dtp.errors = requests.iter().filter(own).map(|request| request.errors).sum();
            }
            objects.push(Object::of(table, &requests, warehouse.read_by(&table.name)));
        }
        Ok(Self { objects, dtps })
    }
}

fn is_live(request: &RequestInfo) -> bool {
    matches!(request.status, Status::Green | Status::Red)
}

impl Object {
    fn of<'a>(table: &Table, requests: &[RequestInfo], reads: impl Iterator<Item = &'a str>) -> Self {
        let live = || requests.iter().filter(|request| is_live(request));
        Self {
            name: table.name.clone(),
            kind: table.kind,
            reads: reads.filter(|name| *name != table.name).map(str::to_owned).collect(),
            requests: live().count(),
            red: live().filter(|request| request.status == Status::Red).count(),
            last_request: live().map(|request| request.created).max(),
        }
    }
}

impl Transfer {
    fn of(model: &Model, outlook: &Outlook<'_>, dtp: &Dtp) -> Self {
        let (waiting, notes) = match outlook.pending(&dtp.name) {
            Ok(pending) => {
                let filter = pending.selection.map(|selection| format!("filter: {selection}"));
                (dtp.is_delta().then_some(pending.rows), filter.into_iter().chain(pending.notes).collect())
            }
            Err(error) => (None, vec![format!("would fail now: {error}")]),
        };
        let looked_up = dtp.def.lookup.values().filter_map(|lookup| model.table(&lookup.store).ok());
        Self {
            name: dtp.name.clone(),
            from: dtp.source.name.clone(),
            to: dtp.target.name.clone(),
            delta: dtp.is_delta(),
            lookups: looked_up.map(|store| store.name.clone()).collect(),
            waiting,
            errors: 0,
            notes,
        }
    }

    pub fn mode(&self) -> &'static str {
        if self.delta { "delta" } else { "full" }
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let row = |dtp: &Transfer| {
            let [name, from, to] = [&dtp.name, &dtp.from, &dtp.to].map(String::clone);
            [
                name,
                from,
                to,
                dtp.mode().to_owned(),
                cell(dtp.waiting),
                dtp.errors.to_string(),
                dtp.notes.join("; "),
            ]
        };
        self.json.print(&self.perform(&*session.reader().await?).await?, |flow| {
            output::table(
                ["DTP", "FROM", "TO", "MODE", "WAITING", "ERRORS", "NOTE"],
                flow.dtps.iter().map(row),
            )
        })
    }
}
