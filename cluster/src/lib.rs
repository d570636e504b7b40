//! Runs the engine's work on Apache DataFusion Ballista. Scheduling, shuffles and RPC are Ballista's;
//! ours are one operator, its codec, and the choice of plans that are safe to spread.

mod client;
mod codec;
mod executor;
mod faults;
mod job;
mod plans;
mod scheduler;
mod scratch;
mod work;

pub use client::Ballista;
pub use executor::Executor;
pub use scheduler::Scheduler;

/// A plan carries a bitmap for each file that it reads, so gRPC's usual 16 MiB are too few.
const MESSAGE_BYTES: u32 = 2000 << 20;
