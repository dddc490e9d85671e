//! Gathers the facts about a database once, and prints them in one of three ways.

mod classic;
mod facts;
mod gather;
mod human;
mod json;

pub use classic::{Sections, write_classic};
pub use gather::{Query, Tables, facts};
pub use human::write_human;
pub use json::write_json;
