//! Formats that are read by seeking, with libraries that are not proof against damaged files.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use engine::{Error, Result};

use super::{
    input::Input,
    reading::{Extent, Outcome},
};
use crate::files::scratch;

/// The limit for a Parquet file or workbook that comes packed once more, as `.gz` or `.zst`.
const MAX_UNPACKED_BYTES: u64 = 4 << 30;

/// Has `read` read the file's content from a path, and adds the content's digest.
pub fn read(input: &Input, format: &str, read: impl FnOnce(&Path) -> Result<Outcome>) -> Result<Outcome> {
    let (copy, unpacked);
    let path = match input.plain_path() {
        Some(path) => path,
        None => {
            copy = unpack(input)?;
            unpacked = scratch::path(&copy);
            &unpacked
        }
    };
    let (outcome, digests) = std::thread::scope(|scope| {
        let digests = scope.spawn(|| input.digests(0));
        (catch_unwind(AssertUnwindSafe(|| read(path))), digests.join())
    });
    let stopped = |_| damaged(input, format, "its structure is not valid");
    let outcome = outcome.map_err(stopped)??;
    let [_, digest] = digests.map_err(stopped)??;
    Ok(Outcome { extent: Extent { digest, text_bytes: None }, ..outcome })
}

fn unpack(input: &Input) -> Result<File> {
    let mut copy = scratch::create(None)?;
    let bytes = io::copy(&mut input.open()?.take(MAX_UNPACKED_BYTES + 1), &mut copy);
    if bytes.map_err(|cause| input.unreadable(cause))? > MAX_UNPACKED_BYTES {
        let reason =
            format!("{} unpacks to more than the limit of {} GiB", input.name, MAX_UNPACKED_BYTES >> 30);
        return Err(Error::refused(reason, "deliver it unpacked"));
    }
    Ok(copy)
}

pub fn damaged(input: &Input, format: &str, cause: impl Display) -> Error {
    Error::refused(
        format!("{} cannot be read as {format}: {cause}", input.name),
        "it is cut short, damaged, encrypted or of another `format`; have it sent again",
    )
}
