//! Hands batches to the engine. Files are encoded on another thread, so the database need not wait for that.

use std::{
    sync::mpsc::{SyncSender, sync_channel},
    thread,
};

use engine::{
    Error, Result,
    source::{Delivery, Intake, STRETCH_ROWS, SourceRows, Stretch, StretchWriter, Wanted},
};

use super::collect::Sink;
use crate::sources::rows::STRETCH_BYTES;

pub struct Stretches<'a> {
    intake: &'a dyn Intake,
    open: Option<Box<dyn StretchWriter + 'a>>,
    /// The rows and bytes in the open stretch.
    held: (usize, usize),
    /// `None` voids all before it.
    full: SyncSender<Option<Box<dyn StretchWriter + 'a>>>,
}

/// What a load has read, and has not delivered yet.
#[derive(Default)]
pub struct Read {
    pub stretches: Vec<Stretch>,
    /// Whether the rows take the place of all that were delivered before.
    pub restarts: bool,
    /// The new position, and its memo.
    pub position: Option<(String, Vec<u64>)>,
}

impl<'a> Stretches<'a> {
    pub fn write(intake: &'a dyn Intake, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<Read> {
        let (full, queue) = sync_channel::<Option<Box<dyn StretchWriter + 'a>>>(0);
        let encode = move || {
            let mut read = Read::default();
            for writer in queue {
                match writer {
                    Some(writer) => read.stretches.push(writer.finish()?),
                    None => read = Read { restarts: true, ..Read::default() },
                }
            }
            Ok(read)
        };
        thread::scope(|scope| {
            let encoder = scope.spawn(encode);
            let mut stretches = Self { intake, open: None, held: (0, 0), full };
            let filled = fill(&mut stretches).and_then(|()| stretches.close());
            drop(stretches);
            let read: Result<Read> = encoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            read.and_then(|read| filled.map(|()| read))
        })
    }

    /// Throws away the rows so far, and has those that follow replace all earlier deliveries.
    pub fn restart(&mut self) -> Result<()> {
        (self.open, self.held) = (None, (0, 0));
        self.send(None)
    }

    fn close(&mut self) -> Result<()> {
        self.held = (0, 0);
        self.open.take().map_or(Ok(()), |writer| self.send(Some(writer)))
    }

    /// An encoder that takes no more has failed, and its error is the one that is reported.
    fn send(&self, writer: Option<Box<dyn StretchWriter + 'a>>) -> Result<()> {
        self.full.send(writer).map_err(|_| Error::Cancelled)
    }
}

impl Sink for Stretches<'_> {
    fn take(&mut self, rows: SourceRows, bytes: usize) -> Result<()> {
        let count = rows.columns.first().map_or(0, |column| column.len());
        if count == 0 {
            return Ok(());
        }
        self.held =
            (self.held.0 + count, self.held.1 + bytes + count * rows.columns.len() * size_of::<u128>());
        self.open.get_or_insert_with(|| self.intake.stretch()).write(rows)?;
        if self.held.0 >= STRETCH_ROWS || self.held.1 >= STRETCH_BYTES { self.close() } else { Ok(()) }
    }
}

impl Read {
    /// Gives whether there was anything to deliver. A whole state is something even with no rows.
    pub fn deliver(self, intake: &mut dyn Intake) -> Result<bool> {
        let voids = self.restarts && intake.last_delivery().is_some();
        let delivers = voids || !self.stretches.is_empty() || intake.wanted() == Wanted::Everything;
        if let Some((position, memo)) = self.position {
            intake.advance(position, memo)?;
        }
        if voids {
            intake.restart();
        }
        if delivers {
            intake.deliver(Delivery { stretches: self.stretches, ..Delivery::default() })?;
        }
        Ok(delivers)
    }
}
