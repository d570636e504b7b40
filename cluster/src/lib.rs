//! Runs the engine's work on Apache DataFusion Ballista.
