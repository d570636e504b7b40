//! Serves HTTP on a listener, within limits. The socket and the monitor share it.

use std::{sync::Arc, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::sync::RwLock;

const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HEAD: usize = 64 << 10;
pub const BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// Each connection holds `door` for reading, so its number of readers is the most that are served at once.
pub async fn accept(mut listener: impl Listener, router: Router, door: Arc<RwLock<()>>) {
    loop {
        let stream = TokioIo::new(listener.accept().await.0);
        let (inside, service) =
            (Arc::clone(&door).read_owned().await, TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIMEOUT)
                .max_buf_size(MAX_HEAD)
                .half_close(true);
            let _ = http.serve_connection(stream, service).await;
            drop(inside);
        });
    }
}
