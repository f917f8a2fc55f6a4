//! The library and the command line, as their users see them.

mod allocate;
mod batches;
mod boundaries;
mod bundle_members;
mod bundles;
mod calls;
mod check;
mod command;
mod data_loss;
mod decoding;
mod files;
mod foreign_inputs;
mod large_inputs;
mod loading;
mod manual;
mod mlir;
mod mlir_locations;
mod mlir_targets;
mod opt;
mod portable_outputs;
mod report;
mod stinkytofu;
mod verify;
mod writes;
