//! The program's own log, on standard error.

use std::io::stderr;

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// `DELTACHAIN_LOG` overrides the level. Commands report their runs themselves, so only the daemon logs them.
pub fn start(format: LogFormat, daemon: bool) {
    let default = if daemon {
        "warn,deltachain=info,rustls_platform_verifier=off"
    } else {
        "warn,deltachain_chains::runner::drive=off,rustls_platform_verifier=off"
    };
    let filter = EnvFilter::try_from_env("DELTACHAIN_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => logger.with_ansi(crate::colour::is_wanted(&stderr())).init(),
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
}
