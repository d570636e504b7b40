//! Refuses a workbook that would unpack to far more than any spreadsheet does.

use std::{
    fs::File,
    io::{self, Read},
};

use engine::{Error, Result};
use zip::ZipArchive;

use crate::sources::file::{input::Input, seekable};

/// Real workbooks unpack to between 5 and 30 times their size.
const MAX_FACTOR: u64 = 100;
const ALWAYS_ALLOWED: u64 = 64 << 20;
const MAX_BYTES: u64 = 4 << 30;

/// How many bytes the workbook may unpack to, once it is known to keep within them.
pub fn check(input: &Input, file: &File) -> Result<u64> {
    let damaged = |cause: io::Error| seekable::damaged(input, "xlsx", cause);
    let size = file.metadata().map_err(damaged)?.len();
    let limit = size.saturating_mul(MAX_FACTOR).clamp(ALWAYS_ALLOWED, MAX_BYTES);
    let mut archive = ZipArchive::new(file).map_err(|cause| damaged(cause.into()))?;
    // The sizes that the archive states need not be true, so the bytes are counted.
    let mut left = limit;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(|cause| damaged(cause.into()))?;
        if part.size() > left {
            return Err(too_large(input));
        }
        let (mut part, mut head) = (part.take(left + 1), Vec::new());
        part.by_ref().take(4096).read_to_end(&mut head).map_err(damaged)?;
        let bytes = head.len() as u64 + io::copy(&mut part, &mut io::sink()).map_err(damaged)?;
        // calamine sets memory aside for as many texts as the workbook claims to have.
        if bytes > left || claimed_texts(&head).is_some_and(|texts| texts > bytes) {
            return Err(too_large(input));
        }
        left -= bytes;
    }
    Ok(limit)
}

fn claimed_texts(head: &[u8]) -> Option<u64> {
    let head = String::from_utf8_lossy(head);
    head.split_once("uniqueCount=")?.1.split(['"', '\'']).nth(1)?.parse().ok()
}

pub fn too_large(input: &Input) -> Error {
    Error::refused(
        format!(
            "{} unpacks to more than the limit: {MAX_FACTOR} times its size, and {} GiB",
            input.name,
            MAX_BYTES >> 30
        ),
        "if it is a real workbook, save the sheet as CSV",
    )
}
