//! What people are told of. Alerts wait in the history until the caller has delivered them.

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};

use crate::record::{RunId, words};

words! {
    AlertKind {
        Failed = "failed",
        Late = "late",
        Missed = "missed",
        /// A run succeeded after a failure.
        Recovered = "recovered",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Alert {
    pub event: AlertKind,
    pub chain: String,
    pub run: Option<RunId>,
    pub date: Option<NaiveDate>,
    pub slot: Option<DateTime<Utc>>,
    pub time: DateTime<Utc>,
    pub message: String,
}

/// An alert that one notifier has yet to deliver.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PendingAlert {
    pub id: i64,
    pub notifier: String,
    pub alert: Alert,
    pub attempts: u32,
    pub next_try: DateTime<Utc>,
    pub error: Option<String>,
}
