//! The codecs for types with serde's traits: one file for each format, and what they share.

#[cfg(feature = "bincode")]
mod bincode;
mod borrowed;
mod format;
#[cfg(feature = "json")]
mod json;
#[cfg(feature = "msgpack")]
mod message_pack;
mod nan;
mod postcard;
mod read_back;
mod rust_type;
mod stable_key;
mod survey;
mod unchecked;

#[cfg(feature = "bincode")]
pub use self::bincode::Bincode;
pub use self::postcard::Serde;
pub use borrowed::{Borrowed, Borrowing};
#[cfg(feature = "json")]
pub use json::Json;
#[cfg(feature = "msgpack")]
pub use message_pack::MessagePack;
pub use unchecked::Unchecked;
