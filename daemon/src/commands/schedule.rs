//! `schedule`

use chains::on_day;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, Utc};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::{
    failure::{Failure, Result},
    host::Host,
    operation::Operation,
    output::{self, Json},
    session::Session,
};

const DEFAULT_COUNT: usize = 10;
const MAX_COUNT: usize = 100_000;

/// List the next slots of a chain
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// The chain whose slots to list
    chain: String,
    /// List the slots after this date or time; without an offset it is in the chain's zone [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// How many to list [default: 10]
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

impl Operation for Args {
    const PATH: &str = "/schedule";
    const CHANGES: bool = false;
    type Reply = Vec<String>;

    async fn perform(self, host: &Host) -> Result<Vec<String>> {
        let chain = host.project().require_chain(&self.chain)?;
        let wrong = || {
            Failure::invalid("--from is no date or time")
                .help("write one such as 2027-03-27 or 2027-03-27T12:00:00+01:00")
        };
        let from = self.from.map_or(Some(Utc::now()), |text| instant(&text, chain.zone)).ok_or_else(wrong)?;
        let count = Some(self.count.unwrap_or(DEFAULT_COUNT)).filter(|&count| count <= MAX_COUNT);
        let count = count.ok_or_else(|| Failure::invalid(format!("--count is at most {MAX_COUNT}")))?;
        let written =
            |slot: DateTime<Utc>| slot.with_timezone(&chain.zone).to_rfc3339_opts(SecondsFormat::Secs, false);
        Ok(chain.schedule.slots_after(from).take(count).map(written).collect())
    }
}

fn instant(text: &str, zone: Tz) -> Option<DateTime<Utc>> {
    let text = text.trim().replacen(' ', "T", 1);
    let local = || {
        let time =
            ["%FT%T", "%FT%R"].iter().find_map(|format| NaiveDateTime::parse_from_str(&text, format).ok());
        time.or_else(|| Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN)))
    };
    let with_offset =
        text.parse().ok().or_else(|| Some(DateTime::parse_from_str(&text, "%FT%R%#z").ok()?.to_utc()));
    let instant = with_offset.or_else(|| local().map(|time| on_day(time.date(), time.time(), zone)));
    instant.filter(|time| (1..9999).contains(&chrono::Datelike::year(time)))
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let (json, slots) = (self.json, session.ask(self).await?);
        if slots.is_empty() {
            output::note("the chain has no slots");
        }
        json.print(&slots, |slots| slots.join("\n"))
    }
}
