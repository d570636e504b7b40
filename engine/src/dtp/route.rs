//! A DTP bound to one version of its source and of the stores that it looks up.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use chrono::Utc;
use itertools::Itertools;
use parking_lot::Mutex;

use super::{
    feed::Feed,
    lookup::{Index, Lookups},
    narrow::Room,
    pass::{Goal, Pass},
    program::Program,
    transfer::{Moved, Transfer},
};
use crate::{
    draft::Draft,
    error::{Error, Result},
    fold::{self, Style},
    ids::{ObjectId, RequestId, SetId},
    ledger::{Place, Receipt},
    model::Dtp,
    problem::Problem,
    selection::Selection,
    snapshot::{Object, Snapshot},
    table::{ColumnId, Table},
    variables::Variables,
};

/// The active data of each looked-up store. A store that is not listed is read as it is now.
pub type Versions = BTreeMap<ObjectId, SetId>;

pub struct Route<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub dtp: &'a Dtp,
    pub id: ObjectId,
    pub source: &'a Object,
    pub program: Program,
    /// The run's variables, if an expression uses one.
    pub variables: Option<String>,
    /// Those of an earlier run, if the program was compiled with them.
    restored: Option<Box<dyn Variables>>,
    looked_up: Vec<Object>,
    indexes: Mutex<HashMap<(usize, SetId), Arc<Index>>>,
}

/// What becomes one part of a request.
#[derive(Clone, Default)]
pub struct Job {
    /// Its place in the target if it has had one before; else it goes to the end.
    pub place: Option<Place>,
    pub receipt: Receipt,
    pub selection: Selection,
    pub feeds: Vec<Feed>,
    pub opening: bool,
    /// Rows that were dropped by hand, by feed and position.
    pub dropped: Vec<(usize, u32)>,
}

impl<'a> Route<'a> {
    /// `saved` are the variables of an earlier run, to use instead of the present ones.
    pub fn new(
        snapshot: &'a Snapshot<'a>,
        dtp: &'a Dtp,
        source: &'a Object,
        target: &Arc<Table>,
        saved: Option<&str>,
    ) -> Result<Self> {
        let context = snapshot.context;
        let looked_up =
            dtp.def.lookup.values().map(|lookup| snapshot.object(context.model.store(&lookup.store)?));
        let looked_up: Vec<Object> = looked_up.try_collect()?;
        let tables = looked_up.iter().map(|store| Arc::clone(&store.table)).collect_vec();

        let restored =
            saved.map(|saved| context.variables.restore(saved)).transpose().map_err(Problem::new)?;
        let variables = restored.as_deref().unwrap_or(context.variables);
        let program = Program::compile(dtp, (&source.table, target), &tables, variables, Utc::now())
            .map_err(|mut problems| Error::from(problems.swap_remove(0)))?;
        Ok(Self {
            snapshot,
            dtp,
            id: snapshot.dtp_id(dtp),
            source,
            program,
            variables: dtp.def.expressions().any(|(_, template)| template.moves()).then(|| variables.save()),
            restored,
            looked_up,
            indexes: Mutex::default(),
        })
    }

    pub fn lookups_now(&self) -> Versions {
        self.looked_up.iter().map(|store| (store.id.clone(), store.head.active)).collect()
    }

    pub fn indexes(&self, versions: Option<&Versions>) -> Result<Vec<Arc<Index>>> {
        let index = |(number, store): (usize, &Object)| {
            let set =
                versions.and_then(|versions| versions.get(&store.id)).copied().unwrap_or(store.head.active);
            let (lookup, segments) = (&self.program.lookups[number], self.snapshot.segments(set)?);
            let new = || Arc::new(Index::new(&self.program, lookup, segments));
            Ok(Arc::clone(self.indexes.lock().entry((number, set)).or_insert_with(new)))
        };
        self.looked_up.iter().enumerate().map(index).collect()
    }

    /// The stores that some of a job's feeds look up, yet to be read. A change log is read against the
    /// lookups of its span; anything else against today's.
    pub fn looked_up(&self, job: &Job, feeds: &[Feed]) -> Result<Lookups> {
        let indexes = |earlier: bool| {
            let reading =
                job.receipt.span().map(|span| span.from.as_ref().filter(|_| earlier).unwrap_or(&span.to));
            match feeds.iter().any(|feed| feed.earlier == earlier) {
                true => self.indexes(reading.map(|reading| &reading.lookups)),
                false => Ok(Vec::new()),
            }
        };
        Ok(Lookups { earlier: indexes(true)?, later: indexes(false)? })
    }

    /// The same, read and ready for those feeds.
    pub fn lookups(&self, job: &Job, feeds: &[Feed]) -> Result<Lookups> {
        self.room().ready(&self.looked_up(job, feeds)?, feeds)
    }

    pub fn room(&self) -> Room<'_> {
        Room {
            program: &self.program,
            grain: self.snapshot.grain,
            memory: self.snapshot.context.model.memory,
        }
    }

    /// `feed` is one of those that `lookups` are for.
    pub fn pass<'p>(&'p self, job: &'p Job, feed: &'p Feed, lookups: &Lookups, goal: Goal) -> Pass<'p> {
        Pass::of(&self.program, &job.selection, feed, lookups, goal)
    }

    /// Turns a job's rows into segments of the target, on a cluster if they are many. The work is given up
    /// at `limit` bad rows.
    pub fn transfer(&self, draft: &Draft<'_>, job: &Job, limit: usize) -> Result<Moved> {
        let (program, Job { selection, feeds, opening, .. }) = (&self.program, job);
        let (lookups, writer) = (&self.looked_up(job, feeds)?, &draft.writer);
        let transfer =
            Transfer { dtp: self.dtp, program, selection, opening: *opening, feeds, lookups, limit, writer };
        let mut moved = match draft.spread.as_ref().filter(|spread| spread.is_worth(transfer.rows_to_read()))
        {
            Some(spread) => {
                transfer.run_on(spread, self.restored.as_deref().unwrap_or(draft.context.variables))?
            }
            None => transfer.run()?,
        };
        if program.rules.style == Style::Following && self.dtp.follows_log() && !program.target.delivers() {
            let (owner, value) = fold::owner(&self.source.id.0, &self.id.0);
            moved.segments = moved.segments.into_iter().map(|segment| segment.with(owner, value)).collect();
        }
        Ok(moved)
    }

    pub fn feeds(&self, set: SetId, request: RequestId) -> Result<Vec<Feed>> {
        Ok(self.snapshot.segments(set)?.iter().map(|segment| Feed::new(segment.clone(), request)).collect())
    }

    /// A digest of all that decides what the DTP makes of a row.
    pub fn definition(&self, selection: &Selection) -> String {
        let program = &self.program;
        let expressions = program.expressions().map(|expression| {
            let computed = expression.copied().is_none();
            let input = |&index: &usize| {
                let column = &program.columns[index];
                if computed {
                    format!("{} {}", column.id, column.field_type())
                } else {
                    column.id.to_string()
                }
            };
            let written =
                if computed { expression.written.human_display().to_string() } else { String::new() };
            format!("{written} of {}", expression.inputs.iter().map(input).join(", "))
        });
        let outputs = program.outputs.iter().map(|output| match program.copied(output) {
            Some(_) => output.column.id.to_string(),
            None => format!("{} {}", output.column.id, output.column.field_type()),
        });
        let read =
            self.looked_up.iter().chain([self.source]).map(|object| (&object.id, object.head.generation));
        let all = serde_json::json!({
            "filter": (!self.dtp.filter_moves()).then(|| serde_json::to_string(selection).ok()),
            "expressions": expressions.collect_vec(),
            "where": program.condition.is_some(),
            "outputs": outputs.collect_vec(),
            "rules": program.rules,
            "read": read.collect_vec(),
        });
        format!("{:032x}", twox_hash::XxHash3_128::oneshot(all.to_string().as_bytes()))
    }

    /// A selection of the source in the target's fields, where the DTP copies them.
    pub fn translated(&self, selection: &Selection) -> Selection {
        let target_id = |id: &ColumnId| {
            let copies = |output: &&_| self.program.copied(output).is_some_and(|field| field.id == *id);
            let output = self.program.outputs.iter().find(copies);
            output.map_or_else(
                || ColumnId(format!("{}.{id}", self.source.id).into()),
                |output| output.column.id.clone(),
            )
        };
        selection.conditions().map(|(id, set)| (target_id(id), set.clone())).collect()
    }
}
