//! What a step can do: data steps and sources.

pub mod sources;
