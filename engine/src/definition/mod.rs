//! Definitions as users write them. [`Model`](crate::Model) checks them and resolves their names.

mod destination;
mod dtp;
mod field;
mod filter;
mod forms;
mod scale;
mod store;

pub use destination::{Outlet, OutletDef};
pub use dtp::{DtpDef, DtpMode, ErrorMode, Init, LookupDef, Read, RequestChoice, UpdateRule, Which};
pub use field::FieldDef;
pub use filter::{ConditionDef, FilterDef};
pub use forms::{Forms, Names};
use indexmap::IndexMap;
pub use scale::{ClusterDef, StorageDef};
pub use store::{StoreDef, StoreType};

use crate::{memory::Memory, mode::DeltaProcess, variables::Template};

/// Everything that the engine needs to know of a project.
#[derive(Debug, Clone, Default)]
pub struct Definitions {
    pub sources: IndexMap<String, PsaDef>,
    pub stores: IndexMap<String, StoreDef>,
    pub views: IndexMap<String, Template>,
    pub destinations: IndexMap<String, OutletDef>,
    pub dtps: IndexMap<String, DtpDef>,
    pub memory: Memory,
    pub storage: StorageDef,
    pub cluster: Option<ClusterDef>,
}

/// What a source delivers, whatever it reads.
#[derive(Debug, Clone, Default)]
pub struct PsaDef {
    pub fields: IndexMap<String, FieldDef>,
    pub delta: DeltaProcess,
    pub key_figures: Option<Names>,
    pub renamed_from: Option<String>,
}
