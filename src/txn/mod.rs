//! Snapshots, write transactions, commits and recovery, over one open [`Store`].

mod catalog;
mod claims;
mod commit;
mod config;
mod editor;
mod location;
mod output;
mod positioned;
mod recovery;
mod rules;
mod slots;
mod snapshot;
mod store;
mod sync;
mod table;
mod tables;
mod timer;
mod workspace;
mod writer;

pub use catalog::{MAX_NAME, Name, catalog_entry, check_name};
pub use claims::Claims;
pub use config::{Access, Config, Durability};
pub use editor::{Editor, Put};
pub use location::Location;
pub use recovery::Recovery;
pub use snapshot::Snapshot;
pub use store::Store;
pub use table::{Found, Wanted};
pub use writer::{MAX_NESTING, Writer};
