//! Files on S3. Each is an upload in parts, and appears when that is completed.
//!
//! An upload can be completed only once, which stands in for a rename. What that takes is kept in a hidden
//! object, the ticket, from before the engine notes the shipment until the file has appeared.

use std::{io, path::Path};

use chrono::{TimeDelta, Utc};
use engine::{
    Error, Result,
    destination::Cargo,
    s3::{Address, Bucket, Object, Service, Upload},
};
use serde::{Deserialize, Serialize};

use super::place::{Draft, Fill, HIDDEN, Place};

/// Servers clear away open uploads after a day at the soonest. A younger one that is gone was completed.
const SURELY_KEPT: TimeDelta = TimeDelta::hours(23);
/// A user adds this to a ticket's name to say that its file never appeared.
const LOST: &str = ".lost";

pub struct RemoteFile {
    bucket: Bucket,
    address: Address,
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    upload: Upload,
    is_delta: bool,
    /// When the upload began, in seconds since 1970.
    begun: i64,
}

impl RemoteFile {
    pub fn new(address: Address, service: &Service) -> Result<Self> {
        let bucket =
            Bucket::open(&address.bucket, service).map_err(Error::io("write", address.to_string()))?;
        Ok(Self { bucket, address })
    }

    fn checked<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(Error::io("write", self.address.to_string()))
    }

    /// Empty, or with a slash at its end.
    fn folder(&self) -> &str {
        self.address.key.trim_end_matches(|letter| letter != '/')
    }

    fn tickets(&self) -> Result<Vec<Object>> {
        Ok(self.checked(self.bucket.list_level(&format!("{}{HIDDEN}", self.folder())))?.objects)
    }

    fn read(&self, key: &str) -> Result<Ticket> {
        self.checked(self.bucket.read(key).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)))
    }

    fn write(&self, key: &str, ticket: &Ticket) -> Result<()> {
        self.checked(self.bucket.write(key, serde_json::to_vec(ticket)?.into()))
    }

    fn discard(&self, key: &str, ticket: &Ticket) -> Result<()> {
        self.checked(ticket.upload.abort(&self.bucket).and_then(|()| self.bucket.remove([key])))
    }

    fn complete(&self, key: &str, ticket: &Ticket) -> Result<()> {
        let (file, upload) = (&self.address, &ticket.upload);
        if ticket.is_delta && self.is_taken()? {
            return match self.checked(upload.is_open(&self.bucket))? {
                false => Ok(()),
                true => Err(Error::refused(
                    format!("{file} is there already, and a delta never overwrites"),
                    "something else has written it since the export began; move it away",
                )),
            };
        }
        let is_young = Utc::now().timestamp() - ticket.begun < SURELY_KEPT.num_seconds();
        // A full export is sent again in any case.
        if self.checked(upload.complete(&self.bucket))? || is_young || !ticket.is_delta {
            return Ok(());
        }
        let ticket = Address { key: key.to_owned(), ..file.clone() };
        Err(Error::refused(
            format!(
                "the export to {file} was cut short, and its upload is gone: either the file has appeared and was \
                 taken away, or the server has cleared the upload away"
            ),
            format!(
                "if its receiver has got it, delete {ticket}; if not, add {LOST} to that name, and the rows are sent again"
            ),
        ))
    }
}

impl Place for RemoteFile {
    fn is_taken(&self) -> Result<bool> {
        Ok(self.checked(self.bucket.find([&self.address.key]))?.iter().any(Option::is_some))
    }

    fn prepare(&self, draft: Draft<'_>, cargo: Cargo, fill: Fill<'_>) -> Result<()> {
        // Those of exports that ended before the engine knew of them. Without this look, some servers would
        // also make a bucket that is missing.
        for Object { key, .. } in self.tickets()? {
            if draft.has_owner_of(&key[self.folder().len()..]) && !key.ends_with(LOST) {
                self.discard(&key, &self.read(&key)?)?;
            }
        }
        let (key, begun) = (format!("{}{}", self.folder(), draft.name()), Utc::now().timestamp());
        let upload = self.checked(Upload::begin(&self.bucket, &self.address.key))?;
        let mut ticket = Ticket { upload, is_delta: cargo == Cargo::Changes, begun };
        let mut send = || {
            // Written twice, so that the parts of an upload that is cut short can be found and freed.
            self.write(&key, &ticket)?;
            let mut parts = ticket.upload.writer(&self.bucket);
            fill(&mut parts, Path::new(&self.address.to_string()))?;
            self.checked(parts.finish())?;
            self.write(&key, &ticket)
        };
        send().inspect_err(|_| drop(self.discard(&key, &ticket)))
    }

    fn publish(&self, draft: Draft<'_>) -> Result<bool> {
        let (lost, tickets): (Vec<_>, Vec<_>) =
            self.tickets()?.into_iter().map(|ticket| ticket.key).partition(|key| key.ends_with(LOST));
        if lost.iter().any(|key| draft.is_called(key.trim_end_matches(LOST))) {
            return Ok(false);
        }
        if let Some(key) = tickets.iter().find(|key| draft.is_called(key)) {
            self.complete(key, &self.read(key)?)?;
            // The engine has noted this shipment, so it will not ask again after one that was lost.
            let settled = lost.iter().filter(|key| draft.has_owner_of(&key[self.folder().len()..]));
            self.checked(self.bucket.remove(settled.chain([key])))?;
        }
        Ok(true)
    }
}
