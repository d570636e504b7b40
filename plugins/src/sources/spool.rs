//! Rows that come as a stream. They wait in a file with no name, and are then read as any file is.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    path::Path,
};

use engine::{
    DeltaProcess, Error, Result,
    source::{Delivery, Intake},
};

use super::{SourceDef, file, settings::Format, shape::Shape};
use crate::files::scratch;

/// More than this in one load is a program or a server that never ends.
const MAX_BYTES: u64 = 256 << 30;

pub struct Spool {
    file: BufWriter<File>,
    bytes: u64,
    /// What messages call it.
    pub name: String,
}

impl Spool {
    pub fn new(project: &Path, name: String) -> Result<Self> {
        let file = scratch::create(Some(project))?;
        Ok(Self { file: BufWriter::with_capacity(1 << 17, file), bytes: 0, name })
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        if self.bytes > MAX_BYTES {
            let reason = format!("{} is larger than {} GiB, which is the limit", self.name, MAX_BYTES >> 30);
            return Err(Error::refused(reason, "load it in several parts"));
        }
        self.file.write_all(bytes).map_err(|cause| self.failed(cause))
    }

    pub(super) fn failed(&self, cause: io::Error) -> Error {
        Error::io("keep", &self.name)(cause)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// All that was added, from the start. Nothing more may be added.
    pub(super) fn text(&mut self) -> Result<BufReader<File>> {
        let file = self.file.rewind().and_then(|()| self.file.get_ref().try_clone());
        file.map(BufReader::new).map_err(|cause| self.failed(cause))
    }

    /// Without a `format`, it is JSON if it starts as that does, and else CSV.
    pub(super) fn read(
        &mut self,
        def: &SourceDef,
        shape: &mut Shape,
        intake: &dyn Intake,
    ) -> Result<Spooled> {
        let mut text = self.text()?;
        let head = text.fill_buf().map_err(|cause| self.failed(cause))?;
        let first = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start().first();
        let is_json = matches!(first, None | Some(b'{' | b'['));
        let format = def.format.unwrap_or(if is_json { Format::Jsonl } else { Format::Csv });
        if format == Format::Jsonl {
            // A few rows may well all leave out a blank mode.
            shape.wanted[shape.fields.len()..].iter_mut().for_each(|mode| mode.optional = true);
        }
        let def = SourceDef { format: Some(format), ..def.clone() };
        let path = scratch::path(self.file.get_ref());
        let (stretches, rows) = file::read_once(&def, shape, intake, self.name.clone(), path)?;
        let is_due = rows > 0 || shape.process == DeltaProcess::Full;
        Ok(Spooled { rows, delivery: is_due.then(|| Delivery { stretches, ..Delivery::default() }) })
    }
}

pub struct Spooled {
    pub rows: u64,
    /// A delta with no rows makes no request.
    pub delivery: Option<Delivery>,
}

impl Spooled {
    pub fn deliver(self, def: &SourceDef, shape: &Shape, intake: &mut dyn Intake) -> Result<()> {
        match self.delivery {
            Some(delivery) => intake.deliver(delivery).map(drop),
            None => {
                intake.note("nothing new".to_owned());
                def.check_fresh(intake, &format!("`{}`", shape.name))
            }
        }
    }
}
