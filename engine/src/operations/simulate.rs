//! `simulate`, and a dry run's look at what waits for a DTP. Neither writes anything.

use std::sync::Arc;

use datafusion::arrow::{
    array::{ArrayRef, AsArray, RecordBatch, StringViewArray},
    compute::concat_batches,
    datatypes::Int64Type,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    context::Context,
    definition::FilterDef,
    dtp::{DeletePrevious, Goal, Intent, Order, Pass, Plan, Route},
    engine::Engine,
    error::Result,
    field::FieldType,
    fit::fit,
    ids::RequestId,
    mode::RecordMode,
    query::Planner,
    snapshot::Snapshot,
    sql::Frame,
    table::{Column, Kind, batch, schema},
};

/// What the next run of a DTP would fetch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    /// Its filter, resolved.
    pub selection: Option<String>,
    /// The source's requests or change log entries.
    pub requests: Vec<RequestId>,
    /// Before the filter. A view's are not known.
    pub rows: u64,
    pub notes: Vec<String>,
}

/// The first rows that wait for a DTP, at each stage.
pub struct Simulation {
    pub pending: Pending,
    /// Each with its title.
    pub stages: Vec<(&'static str, RecordBatch)>,
}

impl Engine {
    /// A step's filter on a source or store, with its values resolved.
    pub fn selection(&self, context: Context<'_>, object: &str, filter: &FilterDef) -> Result<String> {
        let snapshot = self.snapshot(context)?;
        Ok(Planner::new(&snapshot).selection(filter, context.model.object(object)?)?.to_string())
    }

    pub fn pending(
        &self,
        context: Context<'_>,
        dtp: &str,
        delete_previous: DeletePrevious,
    ) -> Result<Pending> {
        self.look(context, dtp, delete_previous, |_, _, pending| Ok(pending))
    }

    pub fn simulate(&self, context: Context<'_>, dtp: &str, limit: usize) -> Result<Simulation> {
        self.look(context, dtp, DeletePrevious::Nowhere, |route, plan, pending| {
            let mut stages = Stages::new(route);
            let all = (0..route.program.mode()).collect_vec();
            for job in plan.consignments.iter().flat_map(|consignment| &consignment.jobs) {
                if route.source.table.kind == Kind::View {
                    let pass = Pass {
                        program: &route.program,
                        selection: &job.selection,
                        except: &[],
                        indexes: route.indexes(None)?,
                        goal: Goal::Rows,
                    };
                    let rows = Planner::new(route.snapshot).read_view(&route.source.table)?;
                    stages.fill(&pass, rows.map(|rows| view_frame(route, &rows?)), limit)?;
                }
                for feed in &job.feeds {
                    if stages.rows < limit {
                        let pass = route.pass(
                            job,
                            feed,
                            &route.lookups(job, std::slice::from_ref(feed))?,
                            Goal::Rows,
                        );
                        stages.fill(
                            &pass,
                            pass.frames(&feed.segment, &all, route.dtp.batch_rows())?
                                .map_ok(|(frame, _)| frame),
                            limit,
                        )?;
                    }
                }
            }
            Ok(Simulation { pending, stages: stages.finish()? })
        })
    }

    fn look<T>(
        &self,
        context: Context<'_>,
        name: &str,
        delete_previous: DeletePrevious,
        look: impl FnOnce(&Route<'_>, &Plan, Pending) -> Result<T>,
    ) -> Result<T> {
        let _pin = self.folder.pin()?;
        look_at(&self.snapshot(context)?, name, delete_previous, look)
    }
}

pub(super) fn look_at<T>(
    snapshot: &Snapshot<'_>,
    name: &str,
    delete_previous: DeletePrevious,
    look: impl FnOnce(&Route<'_>, &Plan, Pending) -> Result<T>,
) -> Result<T> {
    let dtp = snapshot.context.model.dtp(name)?;
    let (source, target) = (snapshot.object(&dtp.source)?, snapshot.object(&dtp.target)?);
    let selection = Planner::new(snapshot).selection(&dtp.def.filter, &source.table)?;
    let text = (!selection.is_everything()).then(|| selection.to_string());
    let route = Route::new(snapshot, dtp, &source, &target.table, None)?;
    let plan = route.plan(&target, &Order { intent: Intent::Fetch, delete_previous, selection })?;
    let feeds =
        || plan.consignments.iter().flat_map(|consignment| &consignment.jobs).flat_map(|job| &job.feeds);
    let requests = feeds().map(|feed| feed.request).unique().collect();
    let rows = feeds().map(|feed| feed.segment.len()).sum();
    look(&route, &plan, Pending { selection: text, requests, rows, notes: plan.notes.clone() })
}

fn view_frame(route: &Route<'_>, rows: &RecordBatch) -> Result<Frame> {
    let program = &route.program;
    let mut frame = Frame { columns: vec![None; program.columns.len()], rows: rows.num_rows() };
    for (index, (field, values)) in program.source.fields.iter().zip(rows.columns()).enumerate() {
        frame.columns[index] = Some(fit(values, field.field_type())?);
    }
    let modes = datafusion::arrow::array::Int64Array::from_value(RecordMode::After as i64, frame.rows);
    frame.columns[program.mode()] = Some(Arc::new(modes));
    Ok(frame)
}

/// The source's rows, those that the filter selects, the bad ones, and the target's.
struct Stages {
    tables: [(&'static str, Vec<Column>, Vec<RecordBatch>); 4],
    rows: usize,
}

impl Stages {
    fn new(route: &Route<'_>) -> Self {
        let text = |name| Column::new(name, FieldType::Text.into());
        let spelled = |column: &Column| Column { name: column.spelling.clone(), ..column.clone() };
        let source = route.program.source.fields.iter().map(spelled).chain([text("_mode")]).collect_vec();
        let target = route
            .program
            .outputs
            .iter()
            .map(|output| spelled(&output.column))
            .chain([text("_mode")])
            .collect();
        let bad = [source.clone(), vec![text("_reason")]].concat();
        let tables = [("source", source.clone()), ("filtered", source), ("errors", bad), ("result", target)];
        Self { tables: tables.map(|(title, columns)| (title, columns, Vec::new())), rows: 0 }
    }

    fn fill(
        &mut self,
        pass: &Pass<'_>,
        frames: impl Iterator<Item = Result<Frame>>,
        limit: usize,
    ) -> Result<()> {
        let mode = pass.program.mode();
        let letters = |frame: &Frame| -> Result<ArrayRef> {
            let codes = frame.get(mode)?;
            let codes = codes.as_primitive::<Int64Type>().values().iter();
            Ok(Arc::new(StringViewArray::from_iter_values(
                codes.map(|&code| RecordMode::from_code(code).letter()),
            )))
        };
        let source = |frame: &Frame| {
            (0..mode).map(|field| frame.get(field)).chain([letters(frame)]).collect::<Result<Vec<_>>>()
        };
        for frame in frames {
            let frame = frame?;
            let frame = frame.slice(0, frame.rows.min(limit - self.rows))?;
            self.rows += frame.rows;
            self.push(0, source(&frame)?)?;
            self.push(1, source(&frame.filter(&pass.selected(&frame)?)?)?)?;
            let mut bad = Vec::new();
            for passed in pass.run(frame.clone(), (0..frame.rows as u32).collect(), &mut bad, usize::MAX)? {
                self.push(3, [passed.outputs, vec![letters(&passed.frame)?]].concat())?;
            }
            for row in bad.into_iter().sorted_by_key(|row| row.position) {
                let reason: ArrayRef = Arc::new(StringViewArray::from(vec![row.reason]));
                self.push(2, [source(&frame.slice(row.position as usize, 1)?)?, vec![reason]].concat())?;
            }
            if self.rows == limit {
                break;
            }
        }
        Ok(())
    }

    fn push(&mut self, stage: usize, values: Vec<ArrayRef>) -> Result<()> {
        let (_, columns, batches) = &mut self.tables[stage];
        let rows = values[0].len();
        batches.push(batch(&schema(columns), values, rows)?);
        Ok(())
    }

    fn finish(self) -> Result<Vec<(&'static str, RecordBatch)>> {
        self.tables
            .into_iter()
            .map(|(title, columns, batches)| Ok((title, concat_batches(&schema(&columns), &batches)?)))
            .collect()
    }
}
