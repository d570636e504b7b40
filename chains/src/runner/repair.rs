//! Makes an ended run ready to go on from its failed steps.

use std::{collections::BTreeSet, sync::Arc};

use super::{Job, Runner};
use crate::{
    chain::Library,
    dag::{Condition, Dag},
    definition::Join,
    error::{Error, Result},
    history::Tables,
    problem::Problem,
    record::{Run, RunId, RunStatus, StepRecord, StepStatus},
};

/// Step ids may also be those of child chains that did not succeed.
#[derive(Debug, Clone, Default)]
pub struct Repair {
    /// These run again with all that follows them, even if they succeeded.
    pub from: Vec<String>,
    /// These do not run, and what follows them goes on.
    pub skip: Vec<String>,
    /// Uses today's definition of the chain, and not the one that the run began with.
    pub reload: bool,
}

impl Runner {
    pub fn repair(self: &Arc<Self>, id: RunId, repair: &Repair) -> Result<Run> {
        self.record_leftovers();
        self.admit(|tables| Ok(vec![self.prepare_repair(tables, id, repair)?]))?;
        self.history.run(id)
    }

    /// The steps of the run and of its failed children as a repair would leave them: those that would
    /// run are waiting. Nothing is changed.
    pub fn rehearse_repair(&self, id: RunId, repair: &Repair) -> Result<Vec<StepRecord>> {
        self.history.rehearse(|tables| {
            let job = self.prepare_repair(tables, id, repair)?;
            let mut steps = reopened_steps(tables, id)?;
            steps.retain(|step| step.run != id || job.chain.dag.find(&step.step).is_some());
            Ok(steps)
        })
    }

    fn prepare_repair(&self, tables: &Tables, id: RunId, repair: &Repair) -> Result<Job> {
        let run = tables.run(id)?;
        if run.status == RunStatus::Success && repair.from.is_empty() {
            let help = "to repeat a part of it, name the first step with --from";
            return Err(Error::refused(format!("run {id} succeeded, so there is nothing to repair"), help));
        }
        let job = self.reopen(tables, &self.library(), run, repair)?;
        let of_children = reopened_steps(tables, id)?.into_iter().filter(|step| step.run != id);
        let own = job.chain.dag.nodes().iter().map(|node| node.id.to_lowercase());
        let known: BTreeSet<_> = own.chain(of_children.map(|step| step.step.to_lowercase())).collect();
        match repair.from.iter().chain(&repair.skip).find(|step| !known.contains(&step.to_lowercase())) {
            Some(step) => Err(Problem::unknown("step", step, known).into()),
            None => Ok(job),
        }
    }

    /// Queues the run and its failed children again. The children start when their steps are reached.
    pub(super) fn reopen(
        &self,
        tables: &Tables,
        library: &Arc<dyn Library>,
        run: Run,
        repair: &Repair,
    ) -> Result<Job> {
        let id = run.id;
        if self.lanes.holds(id) {
            return Err(Error::refused(
                format!("run {id} has not ended"),
                format!("wait for it, or `deltachain cancel {id}`"),
            ));
        }
        let chain = if repair.reload {
            library.chain(&run.chain)?
        } else {
            Job::restore(tables, library, run)?.chain
        };
        let dag = &chain.dag;
        let own = |ids: &[String]| ids.iter().filter_map(|id| dag.find(id)).collect::<BTreeSet<_>>();
        let others = |ids: &[String]| ids.iter().filter(|id| dag.find(id).is_none()).cloned().collect();
        let for_children =
            Repair { from: others(&repair.from), skip: others(&repair.skip), reload: repair.reload };
        let skip = own(&repair.skip);

        let mut records: Vec<Vec<StepRecord>> = vec![Vec::new(); dag.nodes().len()];
        for record in tables.steps_of(id)? {
            if let Some(step) = dag.find(&record.step) {
                records[step].push(record);
            }
        }
        let again = outdated(dag, &records, own(&repair.from));
        for (step, mut firings) in records.into_iter().enumerate() {
            if firings.is_empty() {
                firings.push(StepRecord::waiting(id, &dag.nodes()[step].id, step, 1));
            }
            for mut record in firings.into_iter().filter(|record| again[step] || !stands(dag, step, record)) {
                record.reset();
                match record.child {
                    _ if skip.contains(&step) => (record.status, record.passed) = (StepStatus::Skipped, true),
                    Some(_) if again[step] => tables.set_child(id, &record.step, record.firing, None)?,
                    Some(child) => match tables.run(child)? {
                        child if child.status == RunStatus::Success => {}
                        child => drop(self.reopen(tables, library, child, &for_children)?),
                    },
                    None => {}
                }
                tables.save_step(&record)?;
            }
        }
        let run = tables.reopen_run(id, &chain.source)?;
        Ok(Job { run, chain, library: Arc::clone(library), callers: Vec::new() })
    }
}

/// The steps of a run, then those of its children that are queued again.
fn reopened_steps(tables: &Tables, run: RunId) -> Result<Vec<StepRecord>> {
    let mut steps = tables.steps_of(run)?;
    for child in tables.unfinished_children(run)? {
        steps.extend(reopened_steps(tables, child.id)?);
    }
    Ok(steps)
}

/// Whether a repair leaves this ending as it is.
fn stands(dag: &Dag, step: usize, record: &StepRecord) -> bool {
    match record.status {
        StepStatus::Success => true,
        StepStatus::Failed => dag.nodes()[step].def.may_fail,
        _ => record.passed,
    }
}

/// The steps that must run again whatever their ending: `from`, the handlers of failures that are
/// about to be repaired, and all that followed on those.
fn outdated(dag: &Dag, records: &[Vec<StepRecord>], from: BTreeSet<usize>) -> Vec<bool> {
    let nodes = dag.nodes();
    let ran = |step: usize, status| records[step].iter().any(|record| record.status == status);
    let mut again = vec![false; nodes.len()];
    let mut pending: Vec<_> = from.iter().copied().collect();
    for &group in from.iter().filter(|&&step| nodes[step].group) {
        pending.extend(nodes[group].links.iter().map(|link| link.from));
    }
    for step in (0..nodes.len()).filter(|&step| ran(step, StepStatus::Failed) && !nodes[step].def.may_fail) {
        let handles = |&&(follower, link): &&(usize, usize)| {
            matches!(nodes[follower].links[link].on, Condition::Failed | Condition::Ended)
        };
        pending.extend(nodes[step].followers.iter().filter(handles).map(|&(follower, _)| follower));
    }
    while let Some(step) = pending.pop() {
        // "Once" holds across repairs, as long as a link that could have fired it still stands.
        let fired_by_another = nodes[step].def.join == Join::First
            && !from.contains(&step)
            && nodes[step].links.iter().any(|link| {
                link.on != Condition::Failed && !again[link.from] && ran(link.from, StepStatus::Success)
            });
        if !fired_by_another && !std::mem::replace(&mut again[step], true) {
            pending.extend(nodes[step].followers.iter().map(|&(follower, _)| follower));
        }
    }
    again
}
