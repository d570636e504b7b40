//! Our operator and functions as bytes. Everything else is left to Ballista's codec.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::{
    arrow::ipc::{reader::StreamReader, writer::StreamWriter},
    error::Result,
    execution::TaskContext,
    logical_expr::{AggregateUDF, ScalarUDF},
    physical_plan::ExecutionPlan,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use engine::executor;

use crate::work::{Task, WorkExec};

/// No protobuf message starts so. The operator's schema follows.
const MARKS: [(Task, &[u8]); 3] = [
    (Task::Shed, b"deltachain shed"),
    (Task::Perform, b"deltachain perform"),
    (Task::Scan, b"deltachain scan"),
];

#[derive(Debug, Default)]
pub struct Codec(BallistaPhysicalExtensionCodec);

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let task = node.downcast_ref::<WorkExec>().map(|work| work.task);
        let Some((_, mark)) = MARKS.iter().find(|(marked, _)| Some(*marked) == task) else {
            return self.0.try_encode(node, bytes, converter);
        };
        bytes.extend_from_slice(mark);
        Ok(StreamWriter::try_new(bytes, &node.schema())?.finish()?)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match (MARKS.iter().find_map(|(task, mark)| Some((*task, bytes.strip_prefix(*mark)?))), inputs) {
            (Some((task, schema)), [input]) => {
                Ok(WorkExec::above(task, StreamReader::try_new(schema, None)?.schema(), Arc::clone(input)))
            }
            _ => self.0.try_decode(bytes, inputs, context, converter),
        }
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(executor::encode_scalar(function)?);
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        Ok(Arc::new(executor::decode_scalar(name, bytes)?))
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(executor::encode_aggregate(function)?);
        Ok(())
    }

    fn try_decode_udaf(&self, _: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        Ok(Arc::new(executor::decode_aggregate(bytes)?))
    }
}
