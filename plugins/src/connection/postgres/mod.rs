//! PostgreSQL: a server's address, and a session that blocking code can use.

mod describe;
mod server;
mod session;
mod tls;

pub use describe::column_type;
pub use server::Server;
pub use session::{Purpose, Session};
