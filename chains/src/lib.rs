//! Process chains: their definitions, the planner of slots, the runner and the run history.
//! It knows no data: what a step does is behind the [`Step`] trait.

mod alert;
mod chain;
mod dag;
pub mod definition;
mod error;
mod flow;
mod history;
mod log;
mod meter;
mod planner;
mod problem;
mod record;
mod runner;
mod schedule;
mod scheduler;
mod secrets;
mod span;
mod step;
mod stop;
mod variables;

pub use alert::{Alert, AlertKind, PendingAlert};
pub use chain::{Chain, Library, check_calls};
pub use dag::{Condition, Dag, Link, Node, Outline};
pub use error::{Error, Result};
pub use history::History;
pub use log::{StepLog, log_path, run_logs};
pub use meter::{Listed, Meter, Reading};
pub use problem::{Problem, Unknown};
pub use record::{Cause, LostSlot, Period, Run, RunId, RunStatus, SlotFate, StepRecord, StepStatus};
pub use runner::{Launch, PassedOver, Progress, Repair, Runner, abandon_interrupted};
pub use schedule::{Schedule, next_time_of_day, on_day};
pub use scheduler::Scheduler;
pub use secrets::Secrets;
pub use span::{DateOffset, Span, TimeOfDay};
pub use step::{Outcome, Step, StepContext, StepError};
pub use variables::{Params, Piece, SpanSetting, Template, Value, Variables};
