//! Says in a line why a request failed. A server's own text can repeat the keys, so only its code is taken.

use std::{error::Error as _, io, iter::successors};

use io::ErrorKind as Kind;
use object_store::{Error, client::HttpError};

const CUT_SHORT: &str = "it is cut short";

pub fn cut_short() -> Error {
    Error::Generic { store: "S3", source: CUT_SHORT.into() }
}

/// The kind is `NotFound` only if the object is missing from a bucket that exists, or may exist.
pub fn explain(error: &Error, server: &str) -> io::Error {
    let causes = || successors(error.source(), |&cause| cause.source());
    let last = causes().last().map_or_else(|| error.to_string(), ToString::to_string);
    if causes().any(|cause| cause.is::<HttpError>()) {
        return io::Error::new(Kind::NotConnected, format!("{server} does not answer: {last}"));
    }
    let code = last.split_once("<Code>").and_then(|(_, rest)| Some(rest.split_once("</Code>")?.0));
    let status =
        last.strip_prefix("Server returned non-2xx status code: ").and_then(|rest| rest.split(':').next());
    let answer = code.or(status).unwrap_or_else(|| last.split('<').next().unwrap_or_default());
    let (kind, cause) = match error {
        _ if code == Some("NoSuchBucket") => {
            (Kind::Other, format!("{server} has no such bucket; create it, or correct its name"))
        }
        _ if code == Some("NoSuchUpload") => (Kind::NotFound, format!("{server} has ended the upload")),
        Error::InvalidPath { source } => {
            (Kind::InvalidFilename, format!("a key there is no path; rename that object ({source})"))
        }
        Error::NotFound { .. } => (Kind::NotFound, "there is no such object".to_owned()),
        Error::AlreadyExists { .. } => (Kind::AlreadyExists, "it exists already".to_owned()),
        Error::Precondition { .. } => (Kind::StaleNetworkFileHandle, "it has changed meanwhile".to_owned()),
        _ if status.is_some_and(|status| status.starts_with("401") || status.starts_with("403")) => (
            Kind::PermissionDenied,
            format!(
                "{server} refuses the keys ({answer}); check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and their rights"
            ),
        ),
        _ if last == CUT_SHORT || status.is_some_and(|status| status.starts_with("416")) => {
            (Kind::UnexpectedEof, CUT_SHORT.to_owned())
        }
        _ => (Kind::Other, format!("{server} answers: {answer}")),
    };
    io::Error::new(kind, cause)
}
