//! Turns requests into operations, and their results into responses.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Query, Request, State},
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use serde_json::json;

use crate::{
    failure::{Failure, Kind, Result},
    host::Host,
    http::BODY_TIMEOUT,
    operation::{Operation, carry_out},
};

/// Above a corrected error stack, which is the largest that a command sends.
const MAX_BODY: usize = 16 << 20;

#[derive(Default)]
pub struct Routes {
    router: Router<Arc<Host>>,
    paths: Vec<&'static str>,
}

impl Routes {
    #[must_use]
    pub fn operation<O: Operation>(mut self) -> Self {
        self.paths.push(O::PATH);
        Self { router: self.router.route(O::PATH, any(serve::<O>)), ..self }
    }

    /// Where the rows of push sources are posted.
    #[must_use]
    pub fn push(mut self) -> Self {
        self.paths.push("/sources/NAME/rows");
        Self { router: self.router.route("/sources/{name}/rows", post(super::push::serve)), ..self }
    }

    /// A page of plain text.
    #[must_use]
    pub fn text(mut self, path: &'static str, page: fn(&Host) -> Result<String>) -> Self {
        self.paths.push(path);
        let serve = move |State(host): State<Arc<Host>>| async move { page(&host) };
        Self { router: self.router.route(path, get(serve)), ..self }
    }

    pub(super) fn serving(self, host: Arc<Host>) -> Router {
        let index = Json(json!({"version": env!("CARGO_PKG_VERSION"), "paths": self.paths}));
        let unknown = || async {
            refuse(StatusCode::NOT_FOUND, Failure::invalid("no such path").help("`/` lists them"))
        };
        self.router.route("/", get(|| async { index })).fallback(unknown).with_state(host)
    }
}

async fn serve<O: Operation>(State(host): State<Arc<Host>>, request: Request) -> Response {
    let operation: O = match arguments(request).await {
        Ok(operation) => operation,
        Err((status, error)) => return refuse(status, Failure::invalid(error)),
    };
    carry_out(&host, operation).await.map(Json).into_response()
}

async fn arguments<O: Operation>(request: Request) -> Result<O, (StatusCode, String)> {
    let bad = |cause: String| (StatusCode::BAD_REQUEST, format!("bad arguments: {cause}"));
    let (head, body) = request.into_parts();
    if head.method != Method::POST && (O::CHANGES || head.method != Method::GET) {
        return Err((StatusCode::METHOD_NOT_ALLOWED, format!("{} takes a POST", O::PATH)));
    }
    let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY))
        .await
        .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body did not come within 5 seconds".to_owned()))?
        .map_err(|_| {
            (StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than 16 MiB, or was cut off".to_owned())
        })?;
    if body.is_empty() {
        return Query::try_from_uri(&head.uri)
            .map(|Query(operation)| operation)
            .map_err(|cause| bad(cause.body_text()));
    }
    serde_json::from_slice(&body).map_err(|cause| bad(cause.to_string()))
}

fn refuse(status: StatusCode, failure: Failure) -> Response {
    (status, Json(failure)).into_response()
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        refuse(if self.kind == Kind::Invalid { StatusCode::BAD_REQUEST } else { StatusCode::CONFLICT }, self)
    }
}
