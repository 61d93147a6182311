//! Enforcement points: each turns what an agent does into an action, and carries it out with a permit.

pub mod credentials;
pub mod landing;
pub mod mcp;
pub mod memory;
pub mod proxy;

/// The variables that Assent itself was started with.
pub type Environment = std::collections::BTreeMap<String, String>;
