//! `load`: copies a source's new deliveries into its PSA.

use std::fmt;

use serde::Deserialize;

use super::delete_request::correct_consumers;
use crate::{
    context::{Actor, Context},
    definition::FilterDef,
    draft::Draft,
    engine::Engine,
    error::{Error, Result},
    intake::{Loading, Sink},
    ledger::{Deleted, Ledger, Position, Rewind},
    mode::DeltaProcess,
    query::Planner,
    report::{Report, counted},
    selection::Selection,
    snapshot::Object,
    source::{Source, Tracking, Wanted},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadMode {
    /// Whatever is new. The first one is an init.
    #[default]
    Delta,
    /// All that the source has, as one request. The delta stays where it is.
    Full,
    /// All that the source has. Deltas go on from there, with the same filter.
    Init,
    /// The same, but what the source has counts as loaded.
    InitWithoutData,
    /// Drops the last delta, and fetches it again with everything newer.
    Repeat,
    /// Whatever is new, as an inventory's opening stock.
    InitNoncumulative,
    /// Checks the source against its fields, and moves nothing.
    Activate,
}

impl fmt::Display for LoadMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Delta => "delta",
            Self::Full => "full",
            Self::Init => "init",
            Self::InitWithoutData => "init_without_data",
            Self::Repeat => "repeat",
            Self::InitNoncumulative => "init_noncumulative",
            Self::Activate => "activate",
        })
    }
}

impl LoadMode {
    fn initialises(self) -> bool {
        matches!(self, Self::Init | Self::InitWithoutData)
    }

    /// Refuses a mode that a source of this kind has no means for.
    pub fn check(self, name: &str, tracking: Tracking) -> Result<()> {
        let (lack, help) = match tracking {
            Tracking::None if self.initialises() || self == Self::Repeat => {
                ("has no delta position", "leave `mode` out")
            }
            Tracking::Position { rewinds: false } if self == Self::Repeat => (
                "cannot deliver a second time what it has delivered",
                "its PSA has every change: delete the store's request, and the DTP fetches that again",
            ),
            _ => return Ok(()),
        };
        Err(Error::refused(format!("`mode: {self}` does not suit `{name}`, which {lack}"), help))
    }
}

impl Engine {
    /// Files that came before a bad one are committed, and the report then holds the failure.
    pub fn load(
        &self,
        context: Context<'_>,
        name: &str,
        source: &dyn Source,
        mode: LoadMode,
        filter: &FilterDef,
    ) -> Result<Report> {
        let table = context.model.source(name)?;
        mode.check(name, source.tracking())?;
        let load = |draft: Draft<'_>| {
            let psa = draft.object(table)?;
            let selection = Planner::new(&draft).selection(filter, &psa.table)?;
            let mut load = Load { draft: &draft, source, mode, psa, selection, report: Report::default() };
            let stores = load.run()?;
            let Load { psa, report, .. } = load;
            if mode == LoadMode::Activate {
                return Ok(report);
            }
            let ledgers: Vec<&Ledger> = stores.iter().chain([&psa]).map(|object| &object.ledger).collect();
            draft.commit(&ledgers, report)
        };
        let mut report = match mode {
            LoadMode::Repeat => self.change_any(context, load)?,
            LoadMode::Activate => return self.change(context, name, load),
            _ => self.change(context, name, load)?,
        };
        self.acknowledge(context, source, None, &mut report);
        Ok(report)
    }

    /// The position of a source that has one, in the source's own words.
    pub fn position(&self, context: Context<'_>, name: &str) -> Result<Option<String>> {
        self.snapshot(context)?.position_of(name)
    }

    /// Tells a source what is committed. The commit stands whatever comes of that.
    pub(super) fn acknowledge(
        &self,
        context: Context<'_>,
        source: &dyn Source,
        forgotten: Option<&str>,
        report: &mut Report,
    ) {
        if *context.actor != Actor::Rehearsal
            && let Err(cause) = source.committed(&|name| self.position(context, name), forgotten)
        {
            report.note(format!("this is committed, but the source could not be told so: {cause}"));
        }
    }
}

struct Load<'a> {
    draft: &'a Draft<'a>,
    source: &'a dyn Source,
    mode: LoadMode,
    psa: Object,
    selection: Selection,
    report: Report,
}

impl Load<'_> {
    /// Gives the stores that it has corrected.
    fn run(&mut self) -> Result<Vec<Object>> {
        let is_state = self.draft.context.model.process(&self.psa.table) == DeltaProcess::Full;
        match self.mode {
            LoadMode::Activate => self.rehearse()?,
            // Of whole states, the newest is all that the source has.
            LoadMode::Full if !is_state && self.source.tracking() != Tracking::None => self.everything()?,
            LoadMode::Repeat => return self.repeat(),
            _ => self.delta(is_state)?,
        }
        Ok(Vec::new())
    }

    fn rehearse(&mut self) -> Result<()> {
        let mut loading =
            Loading::new(self.draft.context, &self.psa.table, Sink::Nowhere, self.selection.clone());
        self.source.load(&mut loading)?;
        self.report.notes = loading.notes.into_inner();
        let rows = counted(loading.rows, "row");
        self.report.note(format!("checked {rows} against the fields; nothing was loaded"));
        Ok(())
    }

    fn everything(&mut self) -> Result<()> {
        let (table, sink) = (self.psa.table.clone(), Sink::Files(self.draft));
        let mut loading = Loading::new(self.draft.context, &table, sink, self.selection.clone());
        loading.together = true;
        self.source.load(&mut loading)?;
        loading.requests.iter_mut().for_each(|request| request.forget_marks());
        self.add(loading, true);
        Ok(())
    }

    fn repeat(&mut self) -> Result<Vec<Object>> {
        let name = self.psa.name.clone();
        let last = self.psa.last_delta().filter(|last| last.is_live()).ok_or_else(|| {
            Error::refused(format!("`{name}` has no delta to repeat"), "load it with `mode: delta`")
        })?;
        let (id, is_state) =
            (last.id, self.draft.context.model.process(&self.psa.table) == DeltaProcess::Full);
        self.selection = last.selection.clone();
        self.psa.rewind(id)?;
        self.psa.request_mut(id).deleted = Some(Deleted::ByHand);
        self.report.note(format!("deleted request {id} of `{name}`, to fetch it again"));
        self.delta(is_state)?;
        if let Some(failure) = self.report.failure.take() {
            return Err(Error::refused(failure.reason, failure.help.unwrap_or_default()));
        }
        if self.report.requests.is_empty() && self.source.tracking() == Tracking::Files {
            let help = format!("put it back; `deltachain delete-request {id}` only drops the request");
            return Err(Error::refused(format!("the file of request {id} of `{name}` is gone"), help));
        }
        let mut corrections = Report::default();
        let stores = correct_consumers(self.draft, &self.psa, &mut corrections)?;
        self.report.notes.extend(corrections.notes);
        Ok(stores)
    }

    fn delta(&mut self, is_state: bool) -> Result<()> {
        let (tracking, before) = (self.source.tracking(), self.psa.head.position.clone());
        let by_position = matches!(tracking, Tracking::Position { .. });
        self.keep_to_init(before.as_ref())?;
        let with_data = self.mode != LoadMode::InitWithoutData;
        let (table, sink) =
            (self.psa.table.clone(), if with_data { Sink::Files(self.draft) } else { Sink::Nowhere });
        let mut loading = Loading::new(self.draft.context, &table, sink, self.selection.clone());
        let mut loaded = self.psa.requests.values().filter(|request| request.deleted.is_none());
        loading.last_delivery = loaded.next_back().map(|request| request.created);
        // A second init brings rows that have come before, which a sum must be able to tell.
        let starts_over = match tracking {
            Tracking::Position { .. } => before.is_none() && loading.last_delivery.is_some(),
            Tracking::Files => self.psa.head.was_reset && !is_state,
            Tracking::None => false,
        };
        loading.marks = std::mem::take(&mut self.psa.marks);
        loading.together = by_position || starts_over;
        loading.draft = Some(self.draft);
        loading.position.clone_from(&before);
        loading.wanted = match &before {
            _ if !by_position => Wanted::Everything,
            Some(position) => Wanted::Since(position.value.clone()),
            None => Wanted::Init { with_data },
        };
        self.report.failure = match self.source.load(&mut loading) {
            Ok(()) => None,
            Err(error) if matches!(error, Error::Cancelled) || error.is_disk_full() => return Err(error),
            Err(error) if loading.requests.is_empty() || loading.together => return Err(error),
            Err(error) => Some(error.into()),
        };

        self.psa.marks = std::mem::take(&mut loading.marks);
        self.psa.head.was_reset &= with_data && loading.requests.is_empty();
        let pinned = || Position { selection: self.selection.clone(), ..Position::default() };
        self.psa.head.position =
            loading.position.take().or_else(|| (self.mode.initialises() && !by_position).then(pinned));
        for request in &mut loading.requests {
            match tracking {
                Tracking::Position { .. } => request.rewind = Some(Rewind::Position(before.clone())),
                Tracking::Files => {}
                Tracking::None => request.rewind = None,
            }
        }
        if !with_data {
            loading.rows = 0;
            loading
                .notes
                .get_mut()
                .push("what the source has now counts as loaded; deltas start here".into());
        }
        self.add(loading, is_state || starts_over);
        Ok(())
    }

    /// There is one init, and its filter holds until the delta is reset.
    fn keep_to_init(&mut self, position: Option<&Position>) -> Result<()> {
        let name = &self.psa.name;
        if self.mode.initialises() && (position.is_some() || !self.psa.marks.is_empty()) {
            return Err(Error::refused(
                format!("the delta of `{name}` is initialised already"),
                format!("go on with `mode: delta`, or start over with `deltachain reset-delta {name}`"),
            ));
        }
        let Some(Position { selection, .. }) = position else { return Ok(()) };
        if !self.selection.is_everything() && self.selection != *selection {
            let kept = if selection.is_everything() { "none".to_owned() } else { selection.to_string() };
            self.report.note(format!(
                "deltas keep the filter of their init ({kept}); another needs `deltachain reset-delta {name}`"
            ));
        }
        self.selection = selection.clone();
        Ok(())
    }

    /// `whole`: each request is the whole state of its selection.
    fn add(&mut self, loading: Loading<'_>, whole: bool) {
        self.report.rows = loading.rows;
        self.report.notes.extend(loading.notes.into_inner());
        for mut request in loading.requests {
            request.opening = self.mode == LoadMode::InitNoncumulative;
            request.full = request.opening || whole && !request.restarts;
            self.report.requests.push(request.id);
            self.psa.requests.insert(request.id, request);
        }
    }
}
