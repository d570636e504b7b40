//! The monitor: pages for whoever is on call, served by `daemon --http`.
//!
//! Pages are written on the server from the replies of operations, by templates that escape all text.
//! They work without their script, which only keeps them current and adds keys.

mod access;
mod actions;
mod address;
mod drawing;
mod frame;
mod links;
mod marks;
mod pages;
mod previews;
mod token;
mod words;

use std::sync::Arc;

use access::Gate;
use address::Names;
use axum::{
    Json, Router,
    extract::State,
    http::header::CONTENT_TYPE,
    middleware::{from_fn_with_state, map_response},
    routing::{get, post},
};
use token::Token;
use tokio::{net::TcpListener, sync::RwLock};

use crate::{
    address::Address,
    commands::metrics::{self, Health},
    failure::{Failure, Result},
    home::Home,
    host::Host,
    http,
    operation::carry_out,
};

const MAX_CONNECTIONS: u32 = 256;

const ASSETS: [(&str, &str, &str); 3] = [
    (links::STYLE, "text/css; charset=utf-8", include_str!("assets/monitor.css")),
    (links::SCRIPT, "text/javascript; charset=utf-8", include_str!("assets/monitor.js")),
    (links::ICON, "image/svg+xml", include_str!("assets/icon.svg")),
];

#[derive(clap::Args)]
pub struct Options {
    /// Serve the monitor: a port on loopback, such as 8080, or HOST:PORT
    #[arg(long, value_name = "ADDR")]
    http: Option<Address>,
    /// A further name by which browsers may reach the monitor, such as that of a proxy
    #[arg(long, value_name = "NAME", requires = "http")]
    http_host: Vec<String>,
}

/// A monitor that has its port, and does not answer yet.
pub struct Monitor {
    listener: TcpListener,
    gate: Gate,
}

impl Options {
    pub async fn listen(self, home: &Home) -> Result<Option<Monitor>> {
        let Some(address) = self.http else { return Ok(None) };
        let refused = |cause| {
            Failure::failed(format!("cannot listen on {address}: {cause}"))
                .help("give --http another address; with port 0 the system picks a free one")
        };
        let listener = TcpListener::bind(address.to_string()).await.map_err(refused)?;
        let bound = listener.local_addr().map_err(refused)?;
        if !bound.ip().is_loopback() {
            tracing::warn!(
                "the monitor is open to the network, without TLS; put a proxy or a tunnel before it"
            );
        }
        let gate = Gate { names: Names::new(&address, bound, self.http_host), token: Token::of(home)? };
        Ok(Some(Monitor { listener, gate }))
    }
}

impl Monitor {
    /// Serves until the process ends.
    pub fn serve(self, host: &Arc<Host>) {
        let Self { listener, gate } = self;
        let base = gate.names.base();
        host.monitor.get_or_init(|| format!("{base}?token={}", gate.token.reveal()));
        // Others may read the log, so it does not get the token.
        tracing::info!("monitor at {base} (`deltachain status` gives the link that signs in)");
        let door = Arc::new(RwLock::with_max_readers((), MAX_CONNECTIONS));
        tokio::spawn(http::accept(listener, routes(Arc::clone(host), Arc::new(gate)), door));
    }
}

fn routes(host: Arc<Host>, gate: Arc<Gate>) -> Router {
    type Project = State<Arc<Host>>;
    let private = Router::new()
        .route("/", get(pages::overview::page))
        .route("/runs", get(pages::history::page))
        .route("/runs/{run}", get(pages::run::page))
        .route("/runs/{run}/log", get(pages::step::whole_log))
        .route("/chains/{name}", get(pages::chain::page))
        .route("/flow", get(pages::flow::page))
        .route("/objects/{name}", get(pages::object::page))
        .route("/dtps/{name}", get(pages::dtp::page))
        .route("/actions/{action}", post(actions::submit))
        .route("/sign-out", post(access::sign_out).with_state(Arc::clone(&gate)))
        .route("/metrics", get(async |State(host): Project| metrics::page(&host)))
        .route("/health", get(async |State(host): Project| carry_out(&host, Health {}).await.map(Json)))
        .fallback(frame::not_found)
        .layer(map_response(frame::refusal_as_page))
        .layer(from_fn_with_state(Arc::clone(&gate), access::require_token));
    let public = ASSETS.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], content) }))
    });
    public
        .route("/sign-in", post(access::sign_in).with_state(Arc::clone(&gate)))
        .merge(private)
        .layer(from_fn_with_state(gate, access::require_own_site))
        .with_state(host)
}
