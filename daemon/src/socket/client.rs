//! Carries an operation to the process that holds the lock.

use std::{error::Error, path::Path, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, client::conn::http1::SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;

use super::Address;
use crate::{
    failure::{Failure, Result},
    operation::Operation,
};

const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Answer<T> {
    Given(Result<T>),
    /// Nobody serves the socket, and nothing was done.
    Nobody,
}

type Connection = SendRequest<Full<Bytes>>;
type Trouble = Box<dyn Error + Send + Sync>;

pub async fn ask<O: Operation>(socket: &Path, operation: &O) -> Answer<O::Reply> {
    let Ok(Ok(mut connection)) = tokio::time::timeout(GREETING_TIMEOUT, greet(socket)).await else {
        return Answer::Nobody;
    };
    let exchange = async {
        let (good, body) = send(&mut connection, "POST", O::PATH, serde_json::to_vec(operation)?).await?;
        Ok::<_, Trouble>(if good {
            Ok(serde_json::from_slice(&body)?)
        } else {
            Err(serde_json::from_slice(&body)?)
        })
    };
    match exchange.await {
        Ok(result) => Answer::Given(result),
        Err(_) if !O::CHANGES => Answer::Nobody,
        Err(cause) => Answer::Given(Err(Failure::failed(format!(
            "the process that has the project open gave no answer: {cause}"
        ))
        .help("`deltachain status` shows whether it had done the work"))),
    }
}

/// Whether a process listens on the socket, however slow it is to answer.
pub async fn is_served(socket: &Path) -> bool {
    let Ok(address) = Address::of(socket) else { return false };
    UnixStream::connect(&address.path).await.is_ok()
}

/// A server that has answered once does not leave while the connection is open. Without this, a request
/// that met a server on its way out could not be told from one that was carried out.
async fn greet(socket: &Path) -> Result<Connection, Trouble> {
    let address = Address::of(socket)?;
    let stream = TokioIo::new(UnixStream::connect(&address.path).await?);
    let (mut connection, traffic) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(traffic);
    send(&mut connection, "GET", "/", Vec::new()).await?;
    Ok(connection)
}

async fn send(
    connection: &mut Connection,
    method: &str,
    path: &str,
    body: Vec<u8>,
) -> Result<(bool, Bytes), Trouble> {
    let request =
        Request::builder().method(method).uri(path).header("host", "localhost").body(Full::from(body))?;
    connection.ready().await?;
    let response = connection.send_request(request).await?;
    Ok((response.status().is_success(), response.collect().await?.to_bytes()))
}
