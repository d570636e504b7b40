//! Some of a job's feeds with all that their transfer needs, for a cluster.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    feed::Feed,
    lookup::{Index, Lookups},
    program::Program,
    transfer::{Moved, Transfer},
};
use crate::{
    definition::StoreType,
    error::{Error, Result},
    field::FieldType,
    model::Dtp,
    parallel,
    selection::Selection,
    spread::{Spread, Trade, Unit},
    storage::{Segments, Writer},
    table::Table,
    variables::{Piece, Variables},
};

#[derive(Serialize, Deserialize)]
pub struct Consignment {
    recipe: Arc<Recipe>,
    feeds: Vec<Feed>,
}

/// What a program is compiled from, and what it is run with.
#[derive(Serialize, Deserialize)]
struct Recipe {
    dtp: Dtp,
    looked_up: Vec<Arc<Table>>,
    variables: Expanded,
    now: DateTime<Utc>,
    /// The earlier and the later rows of each looked-up store.
    versions: [Vec<Segments>; 2],
    selection: Selection,
    opening: bool,
    limit: usize,
}

/// Each of a DTP's expressions, with its variables resolved.
#[derive(Clone, Serialize, Deserialize)]
struct Expanded(HashMap<String, Vec<Piece>>);

impl Variables for Expanded {
    fn expand(&self, text: &str) -> Result<Vec<Piece>, String> {
        Ok(self.0.get(text).cloned().unwrap_or_else(|| vec![Piece::Text(text.to_owned())]))
    }

    fn save(&self) -> String {
        String::new()
    }

    fn restore(&self, _: &str) -> Result<Box<dyn Variables>, String> {
        Ok(Box::new(self.clone()))
    }
}

impl Unit for Consignment {
    const TRADE: Trade = Trade::Transfer;
    type Result = Moved;

    fn perform(self, writer: &Writer<'_>) -> Result<Moved> {
        let Recipe { dtp, looked_up, variables, now, versions, selection, opening, limit } = &*self.recipe;
        let program = &Program::compile(dtp, (&dtp.source, &dtp.target), looked_up, variables, *now)
            .map_err(|mut problems| Error::from(problems.swap_remove(0)))?;
        let [earlier, later] = versions.each_ref().map(|stores| {
            let index =
                |(lookup, rows): (_, &Segments)| Arc::new(Index::new(program, lookup, Arc::clone(rows)));
            program.lookups.iter().zip(stores).map(index).collect()
        });
        let (feeds, lookups) = (&self.feeds, &Lookups { earlier, later });
        Transfer { dtp, program, selection, opening: *opening, feeds, lookups, limit: *limit, writer }.run()
    }
}

impl Transfer<'_> {
    /// The rows that it must read: none, if it only lays the source's files out anew.
    pub fn rows_to_read(&self) -> u64 {
        let must_read = |feed: &&Feed| !(self.passes_over(feed) || self.takes_unread(feed));
        self.feeds.iter().filter(must_read).map(|feed| feed.segment.len()).sum()
    }

    /// As [`Self::run`], on a cluster. `variables` are those that the program was compiled with.
    pub fn run_on(&self, spread: &Spread<'_>, variables: &dyn Variables) -> Result<Moved> {
        let (program, rows) = (self.program, self.rows_to_read());
        let expanded = |(_, text): (_, &crate::variables::Template)| {
            variables.expand(&text.0).map(|pieces| (text.0.clone(), pieces)).map_err(Error::Computation)
        };
        let (source, target) = (Arc::clone(&program.source), Arc::clone(&program.target));
        let recipe = Arc::new(Recipe {
            dtp: Dtp { source, target, ..self.dtp.clone() },
            looked_up: program.lookups.iter().map(|lookup| Arc::clone(&lookup.table)).collect(),
            variables: Expanded(self.dtp.def.expressions().map(expanded).try_collect()?),
            now: program.now,
            versions: [&self.lookups.earlier, &self.lookups.later]
                .map(|indexes| indexes.iter().map(|index| Arc::clone(&index.segments)).collect()),
            selection: self.selection.clone(),
            opening: self.opening,
            limit: self.limit,
        });
        // A sum of floats depends on the order of its terms.
        let is_one_sum = program.target.is(StoreType::Datamart)
            && program.outputs.iter().any(|output| output.column.field_type() == FieldType::Float);
        let most = match is_one_sum || self.dtp.def.parallel == Some(false) {
            true => u64::MAX,
            false => Spread::unit_rows(rows, self.writer.grain()),
        };
        let shares = parallel::batches(most, self.feeds.iter().map(|feed| feed.segment.len())).collect_vec();
        let units = shares.iter().map(|(share, _)| Consignment {
            recipe: Arc::clone(&recipe),
            feeds: self.feeds[share.clone()].to_vec(),
        });
        let mut pieces = spread.perform(&units.collect_vec(), rows, self.writer)?;
        for (moved, (share, _)) in pieces.iter_mut().zip(shares) {
            moved.bad.iter_mut().for_each(|(feed, _)| *feed += share.start);
        }
        Ok(pieces.into_iter().collect())
    }
}
