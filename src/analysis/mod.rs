//! The questions that are asked of the simulation.

pub mod audit;
pub mod drain;
pub mod explain;
pub mod needs;
pub mod objects;
pub mod rollout;
pub mod shrink;
