//! Gives the rows that come and go a home: the file that they are in already, or a new one.

use std::collections::BTreeMap;

use datafusion::arrow::{
    array::{ArrayRef, RecordBatch, UInt32Array},
    compute::take_record_batch,
};
use indexmap::IndexMap;
use itertools::Itertools;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{IMAGE_ORDER, Input, Job, Reconciled, Role, Scope, gather::Slice};
use crate::{
    error::Result,
    fold::{Fold, RowOrder},
    mode::RecordMode,
    storage::{self, Heat, Segment},
};

/// Where a row lies.
#[derive(Clone, Copy)]
pub struct Spot {
    pub slice: u32,
    pub position: u32,
}

/// How a row shows in the change log; `None` if only hidden columns differ.
type Image = Option<RecordMode>;

/// A row that becomes active.
pub struct Arrival {
    pub group: u32,
    pub image: Image,
    /// The input row that it equals, if any.
    pub spot: Option<Spot>,
}

pub struct Verdicts {
    pub arrivals: Vec<Arrival>,
    /// By slice.
    departures: Vec<Vec<Departure>>,
}

/// An active row that goes.
#[derive(Clone, Copy)]
struct Departure {
    group: u32,
    /// Among the fetched rows.
    row: u32,
    position: u32,
    image: Image,
}

/// Where the rows that come and go are kept.
#[derive(Clone, Copy)]
pub enum Homes<'a> {
    WhereTheyAre,
    /// In new files, unless they are most of their own. It holds the fetched rows and their fold.
    Best(&'a RecordBatch, &'a Fold<'a>),
}

impl Verdicts {
    pub fn new(slices: usize) -> Self {
        Self { arrivals: Vec::new(), departures: vec![Vec::new(); slices] }
    }

    pub fn depart(&mut self, group: u32, row: u32, spot: Spot, image: Image) {
        self.departures[spot.slice as usize].push(Departure { group, row, position: spot.position, image });
    }

    pub fn retain(&mut self, keeps: impl Fn(u32) -> bool) {
        self.arrivals.retain(|arrival| keeps(arrival.group));
        self.departures.iter_mut().for_each(|departures| departures.retain(|gone| keeps(gone.group)));
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Rows of inputs, by the input's index.
    killed: Vec<(usize, RoaringBitmap)>,
    added: Vec<(usize, RoaringBitmap)>,
    logged: Vec<(usize, RecordMode, RoaringBitmap)>,
    /// Segments of new files.
    written: Vec<Segment>,
    written_images: Vec<Segment>,
}

impl Outcome {
    pub fn add_newcomers(&mut self, input: usize, rows: RoaringBitmap) {
        self.logged.push((input, RecordMode::New, rows.clone()));
        self.added.push((input, rows));
    }

    /// With each input's index replaced by its entry in `places`.
    pub fn renumbered(mut self, places: &[usize]) -> Self {
        let inputs = self.killed.iter_mut().chain(&mut self.added).map(|(input, _)| input);
        inputs
            .chain(self.logged.iter_mut().map(|(input, ..)| input))
            .for_each(|input| *input = places[*input]);
        self
    }

    fn log_written(&mut self, segment: &Segment, images: &[Image]) {
        for mode in IMAGE_ORDER {
            let rows = bitmap(images.iter().positions(|image| *image == Some(mode)).map(|row| row as u32));
            self.written_images.push(segment.with_rows(rows).with_mode(mode));
        }
    }
}

fn bitmap(positions: impl Iterator<Item = u32>) -> RoaringBitmap {
    storage::bitmap(positions.collect())
}

impl Job<'_> {
    /// Whether to refer to `rows` rows of a slice where they are. A few rows of a large file would
    /// make every reader pass over the rest.
    fn worth_referring_to(&self, slice: &Slice, rows: usize) -> bool {
        let input = &self.inputs[slice.input];
        self.writer.grain().is_small(&input.segment)
            || input.is_most_of_file(input.segment.len()) && rows * 2 >= slice.in_range
    }

    /// Whether `rows` rows of a slice become active in their own file.
    fn stays_in_place(&self, slice: &Slice, rows: usize) -> bool {
        let input = &self.inputs[slice.input];
        // Rewriting scattered rows puts the store in key order, which later nights gain from.
        !matches!(self.scope, Scope::Rewrite(_))
            && input.scattered.is_none()
            && self.worth_referring_to(slice, rows)
            && !self.writer.would_cut(self.form.table, &input.segment, slice.in_range)
    }

    pub(super) fn carry_out(
        &self,
        slices: &[Slice],
        verdicts: Verdicts,
        homes: Homes<'_>,
    ) -> Result<Outcome> {
        let all_stay = matches!(homes, Homes::WhereTheyAre);
        let Verdicts { arrivals, departures } = verdicts;
        let mut outcome = Outcome::default();

        let mut old_rows = Vec::new();
        for (slice, departures) in slices.iter().zip(departures) {
            outcome.killed.push((slice.input, bitmap(departures.iter().map(|gone| gone.position))));
            if all_stay || self.worth_referring_to(slice, departures.len()) {
                for mode in [RecordMode::Before, RecordMode::Reverse] {
                    let logged = departures.iter().filter(|gone| gone.image == Some(mode));
                    outcome.logged.push((slice.input, mode, bitmap(logged.map(|gone| gone.position))));
                }
            } else {
                old_rows.extend(
                    departures
                        .into_iter()
                        .filter(|gone| gone.image.is_some())
                        .map(|gone| (gone.row, gone.image)),
                );
            }
        }

        let mut by_slice = vec![Vec::new(); slices.len()];
        let mut homeless = Vec::new();
        for arrival in &arrivals {
            arrival.spot.map_or(&mut homeless, |spot| &mut by_slice[spot.slice as usize]).push(arrival);
        }
        for (slice, mut arrivals) in slices.iter().zip(by_slice) {
            if !all_stay && !self.stays_in_place(slice, arrivals.len()) {
                homeless.append(&mut arrivals);
            }
            let rows = |image: Image| {
                bitmap(
                    arrivals
                        .iter()
                        .filter(|row| row.image == image)
                        .filter_map(|row| Some(row.spot?.position)),
                )
            };
            let (new, changed) = (rows(Some(RecordMode::New)), rows(Some(RecordMode::After)));
            outcome.added.push((slice.input, rows(None) | &new | &changed));
            outcome
                .logged
                .extend([(slice.input, RecordMode::New, new), (slice.input, RecordMode::After, changed)]);
        }

        let Homes::Best(fetched, fold) = homes else { return Ok(outcome) };
        let write_old = || {
            let rows = UInt32Array::from_iter_values(old_rows.iter().map(|(row, _)| *row));
            let stored = fetched.project(&(0..self.form.mode()).collect_vec())?;
            self.writer.write(self.form.stored(), &[take_record_batch(&stored, &rows)?], Heat::Hot)
        };
        let (old, new) = rayon::join(write_old, || self.write_arrivals(&homeless, fold));
        if let Some(segment) = old? {
            outcome.log_written(&segment, &old_rows.iter().map(|(_, image)| *image).collect_vec());
        }
        for (segment, images) in new? {
            outcome.log_written(&segment, &images);
            outcome.written.push(segment);
        }
        Ok(outcome)
    }

    /// Writes rows to new files, a partition to each, and gives every file its rows' images.
    fn write_arrivals(&self, arrivals: &[&Arrival], fold: &Fold<'_>) -> Result<Vec<(Segment, Vec<Image>)>> {
        if arrivals.is_empty() {
            return Ok(Vec::new());
        }
        let table = self.form.table;
        let (sorted_keys, heat) = match self.scope {
            Scope::Rewrite(heat) => (self.form.keys, *heat),
            _ => (0, Heat::Hot),
        };
        let groups = arrivals.iter().map(|arrival| arrival.group).collect_vec();
        let partitions = table.partition.and_then(|partition| {
            let column =
                self.form.columns.iter().position(|column| *column == table.fields[partition.field])?;
            Some(fold.column(column, &groups).and_then(|values| partition.of(&values)))
        });
        let sort_by =
            partitions.into_iter().chain((0..sorted_keys).map(|column| fold.column(column, &groups)));
        let sort_by: Vec<ArrayRef> = sort_by.try_collect()?;
        let (order, mut sorted) = (RowOrder::new(&sort_by, &sort_by)?, (0..arrivals.len()).collect_vec());
        // A stable sort gains from the runs that are in order already.
        sorted.sort_by(|&one, &other| order.compare(one, other));
        let rows = fold.result(&sorted.iter().map(|&row| groups[row]).collect_vec())?;
        let mut images = sorted.into_iter().map(|row| arrivals[row].image).collect_vec();

        let with_images = |segment: Segment| {
            let own = images.drain(..segment.len() as usize).collect();
            (segment, own)
        };
        Ok(self
            .writer
            .write_cut(table, self.form.stored(), &rows, heat)?
            .into_iter()
            .map(with_images)
            .collect())
    }
}

pub(super) fn combine(inputs: &[Input], outcomes: impl Iterator<Item = Outcome>) -> Reconciled {
    let start = |input: &Input| {
        if input.role == Role::Active { input.segment.rows.clone() } else { RoaringBitmap::new() }
    };
    let mut active_rows = inputs.iter().map(start).collect_vec();
    let mut logged = BTreeMap::<(usize, u8), RoaringBitmap>::new();
    let (mut written, mut images) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        outcome.killed.into_iter().for_each(|(input, rows)| active_rows[input] -= rows);
        outcome.added.into_iter().for_each(|(input, rows)| active_rows[input] |= rows);
        for (input, mode, rows) in outcome.logged.into_iter().filter(|(.., rows)| !rows.is_empty()) {
            *logged.entry((input, mode as u8)).or_default() |= rows;
        }
        written.extend(outcome.written);
        images.extend(outcome.written_images);
    }

    let referred = logged.into_iter().map(|((input, mode), rows)| {
        inputs[input].segment.with_rows(rows).with_mode(RecordMode::from_code(mode))
    });
    let images = referred.chain(images).filter(|image| !image.is_empty());
    // Rows that come back join those of their file that never left.
    let mut active = IndexMap::<&str, Vec<Segment>>::new();
    for (input, rows) in inputs.iter().zip(active_rows).filter(|(_, rows)| !rows.is_empty()) {
        let of_file = active.entry(&input.segment.file.name).or_default();
        match of_file.iter_mut().find(|other| other.is_akin(&input.segment)) {
            Some(akin) => akin.rows |= rows,
            None => of_file.push(input.segment.with_rows(rows).with_mode(RecordMode::After)),
        }
    }
    Reconciled {
        active: active.into_values().flatten().chain(written).collect(),
        images: images
            .sorted_by_key(|image| IMAGE_ORDER.iter().position(|mode| image.mode() == Some(*mode)))
            .collect(),
    }
}
