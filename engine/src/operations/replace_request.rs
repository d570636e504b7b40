//! `replace-request`: puts a corrected file in a PSA request's place.

use std::path::Path;

use super::delete_request::correct_consumers;
use crate::{
    context::Context,
    definition::Which,
    engine::Engine,
    error::{Error, Result},
    ids::RequestId,
    intake::{Loading, Sink},
    ledger::{Among, Ledger, Replaces},
    report::{Report, counted},
    table::Kind,
};

impl Engine {
    pub fn replace_request(&self, context: Context<'_>, id: RequestId, file: &Path) -> Result<Report> {
        self.change_any(context, |draft| {
            let mut psa = draft.owner_of(id)?;
            let (old, table) = (psa.requests[&id].clone(), psa.table.clone());
            if table.kind != Kind::Psa {
                let source = old
                    .source()
                    .and_then(|source| draft.table_of(source))
                    .map_or("SOURCE", |source| &source.name);
                return Err(Error::refused(
                    format!("request {id} is of the store `{}`, and came from no file", psa.name),
                    format!("`deltachain requests {source}` lists those"),
                ));
            }
            if let Some(current) = psa
                .requests
                .values()
                .find(|other| other.place == old.place && other.is_live() && other.id != id)
            {
                return Err(Error::refused(
                    format!("request {} stands in the place of request {id}", current.id),
                    format!("replace that one: `deltachain replace-request {} FILE`", current.id),
                ));
            }
            if old.cleaned.is_some() {
                return Err(psa.cleaned_away(id, "would have to be read to replace it"));
            }

            let mut loading = Loading::new(context, &table, Sink::Files(&draft), old.selection.clone());
            loading.marks = std::mem::take(&mut psa.marks);
            context.host.source(&table.name)?.load_replacement(file, &mut loading)?;
            let Loading { marks, notes, mut requests, rows, .. } = loading;
            let nothing =
                || Error::refused(format!("{} holds no delivery", file.display()), "give the corrected file");
            let mut new = requests.pop().ok_or_else(nothing)?;
            (new.place, new.full, new.opening) = (old.place.clone(), old.full, old.opening);
            new.parts[0].place = old.place;
            new.replaces.push(Replaces::new(Which::All, Among::SamePlace));

            let mut report =
                Report { rows, requests: vec![new.id], notes: notes.into_inner(), ..Report::default() };
            report.note(format!(
                "request {} ({}) takes the place of request {id} of `{}`",
                new.id,
                counted(rows, "row"),
                psa.name
            ));
            psa.marks = marks;
            psa.requests.insert(new.id, new);
            psa.settle(report.requests[0])?;
            let stores = correct_consumers(&draft, &psa, &mut report)?;
            let ledgers: Vec<&Ledger> = stores.iter().chain([&psa]).map(|object| &object.ledger).collect();
            draft.commit(&ledgers, report)
        })
    }
}
