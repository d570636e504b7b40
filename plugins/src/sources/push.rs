//! A source whose rows are posted to it. Each post is a request at once, so a load has nothing to fetch.

use std::{collections::BTreeMap, path::Path};

use engine::{
    Context, Engine, Error, Problem, Pushed, Result,
    s3::Address,
    source::{Delivery, Intake, Source},
};
use twox_hash::XxHash3_128;

use super::{SourceDef, file, shape::Shape, spool::Spool};

struct PushSource {
    def: SourceDef,
    name: String,
}

pub fn open(def: &SourceDef, name: &str, _: &Path, _: bool) -> Box<dyn Source> {
    Box::new(PushSource { def: def.clone(), name: name.to_owned() })
}

impl Source for PushSource {
    fn load(&self, intake: &mut dyn Intake) -> Result<()> {
        if !intake.selection().is_empty() {
            let problem = Problem::new(format!("`{}` is pushed to, so no load can filter it", self.name));
            return Err(problem.help("give the DTP that `filter`").into());
        }
        intake.note("pushed rows are in the PSA already".to_owned());
        self.def.check_fresh(intake, &format!("`{}`", self.name))
    }

    fn load_replacement(&self, path: &Path, intake: &mut dyn Intake) -> Result<()> {
        let (shape, name) = (Shape::new(&self.name, &self.def), path.display().to_string());
        if Address::parse(&name).is_some() {
            let reason = format!("`{}` is pushed to, and reads nothing from S3", self.name);
            return Err(Error::refused(reason, "download the corrected file, and give its path"));
        }
        let (stretches, _) = file::read_once(&self.def, &shape, intake, name.clone(), path.into())?;
        intake.deliver(Delivery { file: Some(name), stretches, ..Delivery::default() }).map(drop)
    }

    fn can_repeat(&self, _: &BTreeMap<String, String>) -> bool {
        false
    }
}

/// The body of a post, as it comes in.
pub struct Post {
    def: SourceDef,
    source: String,
    body: Spool,
    digest: XxHash3_128,
}

impl Post {
    /// `root` is the project's folder.
    pub(crate) fn new(source: String, def: SourceDef, root: &Path) -> Result<Self> {
        if !def.push {
            return Err(Problem::new(format!("`{source}` takes no posts"))
                .help("give it `push: true`")
                .into());
        }
        let body = Spool::new(root, "the post".to_owned())?;
        Ok(Self { def, source, body, digest: XxHash3_128::new() })
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.digest.write(bytes);
        self.body.add(bytes)
    }

    /// When it returns, the rows are on the disk.
    pub fn commit(mut self, engine: &Engine, context: Context<'_>, key: Option<&str>) -> Result<Pushed> {
        let digest = format!("{:032x}", self.digest.finish_128());
        engine.push(context, &self.source, key.map(|key| (key, digest.as_str())), |intake| {
            let read = self.body.read(&self.def, &mut Shape::new(&self.source, &self.def), intake)?;
            read.delivery.map(|delivery| intake.deliver(delivery)).transpose().map(drop)
        })
    }
}
