//! What vac can tell about sessions without changing them.

pub mod analyze;
pub mod doctor;
pub mod measure;
