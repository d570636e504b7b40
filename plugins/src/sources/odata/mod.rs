//! A source that reads an entity set of OData 2, and follows the delta links of SAP's ODP.

mod client;
mod filter;
mod page;

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use crate::sources::settings::Service;
use client::{Ask, Client};
use engine::{
    DeltaProcess, Error, Problem, Result, Variables,
    convert::Spelling,
    source::{Intake, Source, Tracking, Wanted},
};
use page::Page;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{SourceDef, settings::DecimalMark, shape::Shape, spool::Spool};

struct ODataSource {
    def: SourceDef,
    name: String,
    project: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Position {
    /// The path of the entity set that it belongs to.
    of: String,
    /// The delta link's path and query.
    link: String,
}

pub fn open(def: &SourceDef, name: &str, project: &Path, _: bool) -> Box<dyn Source> {
    let record_mode =
        def.record_mode.clone().or((def.process() != DeltaProcess::Full).then(|| "odq".to_owned()));
    let def = SourceDef { record_mode, decimal: Some(DecimalMark(Spelling::DecimalPoint)), ..def.clone() };
    Box::new(ODataSource { def, name: name.to_owned(), project: project.into() })
}

pub fn check(def: &SourceDef, _: &str, _: &dyn Variables) -> Vec<Problem> {
    def.odata.iter().filter_map(Service::check).map(|problem| problem.under(&["odata"])).collect()
}

impl ODataSource {
    fn first_page(&self, client: &Client<'_>, shape: &Shape, intake: &dyn Intake) -> Result<(Url, Page)> {
        let set = &client.service.url;
        let (url, ask) = match intake.wanted() {
            Wanted::Everything => (filter::pushed_down(client, shape, intake)?, Ask::Rows),
            Wanted::Init { .. } => (filter::pushed_down(client, shape, intake)?, Ask::Subscription),
            Wanted::Since(position) => {
                let position =
                    serde_json::from_str::<Position>(&position).ok().filter(|own| own.of == set.path());
                let position = position.ok_or_else(|| {
                    let help = format!(
                        "take the edit back, or start over with `deltachain reset-delta {}`",
                        self.name
                    );
                    Error::refused(format!("the position of `{}` belongs to something else", self.name), help)
                })?;
                (client.follow(set, &position.link)?, Ask::Changes)
            }
        };
        client.page(&url, ask).map(|page| (url, page))
    }
}

impl Source for ODataSource {
    fn load(&self, intake: &mut dyn Intake) -> Result<()> {
        let service = self.def.odata.as_ref().ok_or_else(|| Problem::new("the source has no `odata`"))?;
        let (client, mut shape) =
            (Client::new(service, &self.name, intake), Shape::new(&self.name, &self.def));
        let ask = if intake.wanted() == Wanted::Everything { Ask::Rows } else { Ask::MoreChanges };
        let mut rows = Spool::new(&self.project, format!("the answer for `{}`", self.name))?;

        let ((mut url, mut page), mut seen) = (self.first_page(&client, &shape, intake)?, HashSet::new());
        loop {
            page.write(&shape, &mut rows)?;
            let Some(next) = &page.next else { break };
            url = client.follow(&url, next)?;
            if !seen.insert(url.clone()) {
                return Err(client.refusal("its pages lead in a circle", "have the service's paging checked"));
            }
            page = client.page(&url, ask)?;
        }
        let position = match page.delta.filter(|_| ask != Ask::Rows) {
            Some(link) => {
                let link = client.follow(&url, &link)?[url::Position::BeforePath..].to_owned();
                Some(serde_json::to_string(&Position { of: service.url.path().to_owned(), link })?)
            }
            None if ask == Ask::Rows => None,
            None => {
                let help =
                    "nothing was loaded; have the ODP made delta-enabled, or give the source `delta: full`";
                return Err(client.refusal("its last page has no delta link", help));
            }
        };
        if rows.is_empty() {
            rows.add(b"[]")?;
        }
        let read = rows.read(&self.def, &mut shape, intake)?;
        let adds_up = !shape.process.sends_after_images();
        if adds_up && read.rows > 0 && position.clone().map(Wanted::Since) == Some(intake.wanted()) {
            let help = "nothing was loaded, since the same rows would come again; have the service checked";
            return Err(client.refusal("it sent rows, and the delta link that was asked for", help));
        }
        position.map(|position| intake.advance(position, Vec::new())).transpose()?;
        read.deliver(&self.def, &shape, intake)
    }

    /// SAP keeps a fetched delta only for a while, so `undo` must not count on it.
    fn can_repeat(&self, _: &BTreeMap<String, String>) -> bool {
        self.def.process() == DeltaProcess::Full
    }

    fn tracking(&self) -> Tracking {
        self.def.by_position_unless_full()
    }
}
