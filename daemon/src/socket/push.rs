//! `POST /sources/NAME/rows`

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::CONTENT_LENGTH},
};
use chains::Library;
use engine::{Actor, Error, Pushed, RequestId};
use http_body_util::BodyExt;
use plugins::sources::Post;
use serde::Serialize;

use crate::{failure::Failure, host::Host};

const MAX_BODY: usize = 256 << 20;
const MAX_KEY: usize = 255;
/// For each piece of a body.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default, Serialize)]
pub struct Receipt {
    request: Option<RequestId>,
    /// Those that this post has added.
    rows: u64,
    repeated: bool,
    notes: Vec<String>,
}

type Refusal = (StatusCode, Json<Failure>);

fn refusal(status: StatusCode, reason: impl Into<String>, help: &str) -> Refusal {
    (status, Json(Failure::failed(reason).help(help)))
}

/// The status tells a sender whether the same post is worth another try.
fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::Refused { .. } | Error::Computation(_) => StatusCode::BAD_REQUEST,
        Error::Invalid(_) => StatusCode::NOT_FOUND,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

fn refused(error: Error) -> Refusal {
    (status_of(&error), Json(error.into()))
}

fn unavailable(failure: Failure) -> Refusal {
    (StatusCode::SERVICE_UNAVAILABLE, Json(failure))
}

pub async fn serve(
    State(host): State<Arc<Host>>,
    Path(source): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, Refusal> {
    let key = headers
        .get("idempotency-key")
        .map(|key| String::from_utf8(key.as_bytes().to_vec()).unwrap_or_default());
    if key.as_ref().is_some_and(|key| key.is_empty() || key.len() > MAX_KEY) {
        let reason = format!("an Idempotency-Key is a text of 1 to {MAX_KEY} bytes");
        return Err(refusal(StatusCode::BAD_REQUEST, reason, "a UUID will do"));
    }
    host.reload(false).map_err(unavailable)?;
    let project = host.project();
    let mut post = project.warehouse().map_err(unavailable)?.post(&source).map_err(refused)?;
    let announced = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    receive(body, announced.unwrap_or(0), &mut post).await?;

    let pushed =
        host.engine(&Actor::Sender, |engine, context| Ok(post.commit(engine, context, key.as_deref())));
    match pushed.map_err(unavailable)?.map_err(refused)? {
        Pushed::Taken(report) => Ok(Json(Receipt {
            request: report.requests.first().copied(),
            rows: report.rows,
            notes: report.notes.iter().map(|note| project.secrets().mask(note)).collect(),
            repeated: false,
        })),
        Pushed::Repeated(request) => Ok(Json(Receipt { request, repeated: true, ..Receipt::default() })),
        Pushed::KeyInUse(request) => Err(refusal(
            StatusCode::CONFLICT,
            format!(
                "{} has this Idempotency-Key, and another body",
                request.map_or("a post without rows".to_owned(), |request| format!("request {request}"))
            ),
            "nothing was added; give each new post a key of its own",
        )),
    }
}

async fn receive(mut body: Body, announced: usize, post: &mut Post) -> Result<(), Refusal> {
    const AGAIN: &str = "nothing was added; send it again";
    let mut received = 0;
    while announced.max(received) <= MAX_BODY {
        let frame = tokio::time::timeout(PATIENCE, body.frame()).await;
        let frame =
            frame.map_err(|_| refusal(StatusCode::REQUEST_TIMEOUT, "the body has stopped coming", AGAIN))?;
        let Some(frame) = frame else { return Ok(()) };
        let frame = frame.map_err(|_| refusal(StatusCode::BAD_REQUEST, "the body was cut off", AGAIN))?;
        let bytes = frame.into_data().unwrap_or_default();
        received += bytes.len();
        post.add(&bytes).map_err(refused)?;
    }
    let reason = format!("the body is larger than {} MiB, which is the limit", MAX_BODY >> 20);
    Err(refusal(StatusCode::PAYLOAD_TOO_LARGE, reason, "send the rows in several posts"))
}
