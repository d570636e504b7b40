//! A cluster that does its units of work in this process, from their bytes.

use std::sync::{Arc, atomic::AtomicBool};

use datafusion::{config::ConfigOptions, execution::SendableRecordBatchStream, physical_plan::ExecutionPlan};
use deltachain_engine::{Cluster, Result, executor};

use crate::warehouse::Site;

struct Nearby;

impl Cluster for Nearby {
    fn perform(&self, _: &str, units: Vec<Vec<u8>>, _: &dyn Fn() -> Result<()>) -> Result<Vec<Vec<u8>>> {
        units.iter().map(|unit| executor::perform(unit, &AtomicBool::new(false))).collect()
    }

    fn configure(&self, _: &mut ConfigOptions, _: u64) {}

    fn query(&self, _: &str, _: Arc<dyn ExecutionPlan>, _: u64) -> Result<Option<SendableRecordBatchStream>> {
        Ok(None)
    }
}

pub fn site() -> Site {
    Site { storage: None, cluster: Some((&Nearby, "nearby:1".to_owned())) }
}
