//! One version of the catalog, seen through today's definitions.

use std::{
    collections::HashMap,
    ops::{Deref, DerefMut},
    sync::{Arc, OnceLock},
};

use parking_lot::{Mutex, MutexGuard};

use crate::{
    catalog::{Catalog, Horizon, Name, Reader, Space},
    context::Context,
    error::{Error, Result},
    ids::{CommitId, ObjectId, RequestId, SetId},
    ledger::{Ledger, Origin, Shape},
    model::Dtp,
    storage::{Folder, Grain, Segments, Shelf},
    table::{Kind, Table},
};

/// A PSA or a store: its definition, with the ids that its data has, and its ledger.
#[derive(Debug, Clone)]
pub struct Object {
    pub table: Arc<Table>,
    pub ledger: Ledger,
}

impl Deref for Object {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl DerefMut for Object {
    fn deref_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }
}

impl Object {
    /// The edit of its definition, if any, that its stored data does not allow.
    pub fn breach(&self) -> Option<String> {
        let holds_data =
            self.requests.values().any(|request| request.deleted.is_none()) || !self.log.is_empty();
        self.head.shape.as_ref().filter(|_| holds_data)?.breach(&self.table)
    }

    /// Records the shape of today's definition, to be committed with whatever else changes.
    pub fn adopt_shape(&mut self) {
        self.head.shape = Some(Shape::of(&self.table, self.head.shape.as_ref()));
    }
}

pub struct Snapshot<'a> {
    pub context: Context<'a>,
    pub version: CommitId,
    pub shelf: Arc<Shelf>,
    pub grain: Grain,
    pub names: Vec<Name>,
    /// Indices into the model's tables and DTPs. Made on first use.
    tables: OnceLock<HashMap<ObjectId, usize>>,
    dtps: OnceLock<HashMap<ObjectId, usize>>,
    catalog: Mutex<Reader>,
    sets: Mutex<HashMap<SetId, Segments>>,
}

impl<'a> Snapshot<'a> {
    pub fn latest(catalog: &Catalog, folder: &Folder, context: Context<'a>) -> Result<Self> {
        let reader = catalog.read()?;
        Ok(Self {
            context,
            version: reader.version()?,
            shelf: Arc::new(folder.shelf(context.model.storage.as_ref())?),
            grain: folder.grain,
            names: reader.names()?,
            tables: OnceLock::new(),
            dtps: OnceLock::new(),
            catalog: Mutex::new(reader),
            sets: Mutex::new(HashMap::from([(SetId::EMPTY, Segments::default())])),
        })
    }

    pub fn catalog(&self) -> MutexGuard<'_, Reader> {
        self.catalog.lock()
    }

    pub fn segments(&self, set: SetId) -> Result<Segments> {
        if let Some(known) = self.sets.lock().get(&set) {
            return Ok(Arc::clone(known));
        }
        let segments = Arc::new(self.catalog().segments(set, &self.shelf)?);
        self.remember(set, Arc::clone(&segments));
        Ok(segments)
    }

    pub fn remember(&self, set: SetId, segments: Segments) {
        self.sets.lock().insert(set, segments);
    }

    fn id(&self, space: Space, name: &str, renamed_from: Option<&str>) -> ObjectId {
        let names = || self.names.iter().filter(|known| known.space == space);
        let find = |name: String| names().find(|known| known.name == name);
        if let Some(known) = find(name.to_lowercase()).or_else(|| find(renamed_from?.to_lowercase())) {
            return known.id.clone();
        }
        // Something that was renamed may have had this name first.
        let name = name.to_lowercase();
        let earlier = names().filter(|known| known.id.0.split('#').next() == Some(&name)).count();
        ObjectId(if earlier == 0 { name } else { format!("{name}#{}", earlier + 1) })
    }

    pub fn object_id(&self, table: &Table) -> ObjectId {
        self.id(Space::Object, &table.name, table.renamed_from.as_deref())
    }

    pub fn dtp_id(&self, dtp: &Dtp) -> ObjectId {
        self.id(Space::Dtp, &dtp.name, dtp.def.renamed_from.as_deref())
    }

    pub fn dtp_of(&self, id: &ObjectId) -> Option<&'a Dtp> {
        let model = self.context.model;
        let places = self.dtps.get_or_init(|| model.dtps().map(|dtp| self.dtp_id(dtp)).zip(0..).collect());
        Some(&model.dtps[*places.get(id)?])
    }

    pub fn table_of(&self, id: &ObjectId) -> Option<&'a Arc<Table>> {
        let model = self.context.model;
        let stored = model.tables().zip(0..).filter(|(table, _)| table.kind != Kind::View);
        let places =
            self.tables.get_or_init(|| stored.map(|(table, place)| (self.object_id(table), place)).collect());
        Some(&model.tables[*places.get(id)?])
    }

    /// What users call an object or a DTP, also if it is no longer defined.
    pub fn name_of(&self, space: Space, id: &ObjectId) -> String {
        let defined = match space {
            Space::Object => self.table_of(id).map(|table| &table.name),
            Space::Dtp => self.dtp_of(id).map(|dtp| &dtp.name),
        };
        let stored = || {
            self.names.iter().find(|known| known.space == space && known.id == *id).map(|known| &known.name)
        };
        defined.or_else(stored).unwrap_or(&id.0).clone()
    }

    /// The objects that have data, defined or not.
    pub fn object_ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.names.iter().filter(|known| known.space == Space::Object).map(|known| &known.id)
    }

    pub fn ledger(&self, id: &ObjectId) -> Result<Ledger> {
        self.ledger_at(id, self.version)
    }

    pub fn ledger_at(&self, id: &ObjectId, version: CommitId) -> Result<Ledger> {
        let horizon = self.check_horizon(id, version)?;
        let mut ledger = Ledger::from_records(id.clone(), horizon, self.catalog().records(id, version)?)?;
        ledger.name = self.name_of(Space::Object, id);
        Ok(ledger)
    }

    /// What a source has given as its position.
    pub fn position_of(&self, source: &str) -> Result<Option<String>> {
        let ledger = self.ledger(&self.object_id(self.context.model.source(source)?))?;
        Ok(ledger.head.position.map(|position| position.value))
    }

    /// Refuses a version whose history `cleanup` has freed.
    pub fn check_horizon(&self, id: &ObjectId, version: CommitId) -> Result<Horizon> {
        let horizon = self.catalog().horizon(id)?;
        if version >= horizon.version {
            return Ok(horizon);
        }
        Err(Error::refused(
            format!(
                "`cleanup` has freed the history of `{}` from that time",
                self.name_of(Space::Object, id)
            ),
            "load the right data as a new delivery; a longer `keep` leaves more history to go back to",
        ))
    }

    /// The lists of segments that an object had in the versions from `version` on, the newest aside.
    pub fn past_sets(&self, id: &ObjectId, version: CommitId) -> Result<Vec<SetId>> {
        let mut sets = Vec::new();
        for record in self.catalog().past_records(id, version)? {
            sets.extend(Ledger::from_records(id.clone(), Horizon::default(), vec![record])?.sets());
        }
        Ok(sets)
    }

    /// The source or store that a request belongs to.
    pub fn owner_of(&self, request: RequestId) -> Result<Object> {
        let unknown = || {
            Error::refused(
                format!("there is no request {request}"),
                "`deltachain requests OBJECT` lists those of a source or store",
            )
        };
        let id = self.catalog().owner_of(request)?.ok_or_else(unknown)?;
        let table = self.table_of(&id).ok_or_else(|| {
            let name = self.name_of(Space::Object, &id);
            Error::refused(
                format!("request {request} belongs to `{name}`, which is no longer defined"),
                "define it again",
            )
        })?;
        let owner = self.object(table)?;
        if matches!(owner.requests[&request].origin, Origin::Base { .. }) {
            Err(unknown())
        } else {
            Ok(owner)
        }
    }

    /// An object under today's definition, even if its data does not allow that.
    pub fn object_as_defined(&self, table: &Table) -> Result<Object> {
        let (mut table, id) = (table.clone(), self.object_id(table));
        let mut ledger = if table.kind == Kind::View { Ledger::default() } else { self.ledger(&id)? };
        (ledger.id, ledger.name) = (id, table.name.clone());
        if let Some(shape) = &ledger.head.shape {
            shape.identify(&mut table);
        }
        Ok(Object { table: Arc::new(table), ledger })
    }

    /// An object to read: after an edit that needs a rebuild, still in its old shape.
    pub fn object_as_stored(&self, table: &Table) -> Result<Object> {
        let mut object = self.object_as_defined(table)?;
        if let Some(shape) = object.head.shape.as_ref().filter(|_| object.breach().is_some()) {
            object.table = Arc::new(shape.table(&table.name));
        }
        Ok(object)
    }

    /// An object to load into or to fetch from.
    pub fn object(&self, table: &Table) -> Result<Object> {
        let mut object = self.object_as_defined(table)?;
        if let Some(breach) = object.breach() {
            let fed = self.context.model.dtps_from(&table.name).next().filter(|_| table.kind == Kind::Psa);
            let store = fed.map_or(&table.name, |dtp| &dtp.target.name);
            return Err(Error::refused(
                format!("`{}` holds data, and {breach}", table.name),
                format!("run `deltachain rebuild {store}`, or take the edit back"),
            ));
        }
        object.adopt_shape();
        Ok(object)
    }
}
