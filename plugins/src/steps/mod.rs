//! The types of steps. A new one is a file with a [`StepType`] and a line in the list below.

mod activate;
mod archive;
mod assert;
mod chain;
mod cleanup;
mod command;
mod condition;
mod decide;
mod delete;
mod delete_previous;
mod dtp;
mod error_dtp;
mod load;
mod noop;
mod plugin;
mod site;
mod update;
mod wait;

use serde::{Deserialize, Deserializer, de::Error};
pub use site::{StepType, Written, assemble};

macro_rules! step_types {
    ($($module:ident::$settings:ident,)*) => {
        /// The keys that give a step its type.
        pub const TYPES: &[&str] = &[$(stringify!($module)),*];

        /// Reads the keys of a step that belong to its type, that type's own key among them.
        pub fn read<'de, D: Deserializer<'de>>(step_type: &str, keys: D) -> Result<Box<dyn StepType>, D::Error> {
            match step_type {
                $(stringify!($module) => Ok(Box::new($module::$settings::deserialize(keys)?)),)*
                _ => Err(D::Error::unknown_field(step_type, TYPES)),
            }
        }
    };
}

step_types! {
activate::Activate,
archive::Archive,
assert::Assert,
chain::CallChain,
cleanup::Cleanup,
command::RunCommand,
decide::Decide,
delete::Delete,
delete_previous::DeletePrevious,
dtp::RunDtp,
error_dtp::ErrorDtp,
load::Load,
noop::Noop,
plugin::Plugin,
update::Update,
wait::Wait,
}
