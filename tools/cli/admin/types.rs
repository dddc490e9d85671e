//! The flags that choose how `scan` and `diff` spell keys and values.

use mdbx_store::codec::CodecName;

use crate::spelling::Type;

#[derive(clap::Args)]
pub struct TypeFlags {
    /// Read and print keys as this type: hex, text, or a codec's name such as u64 or (str,u32)
    #[arg(long, value_name = "TYPE")]
    key_type: Option<Type>,
    /// Print values as this type
    #[arg(long, value_name = "TYPE")]
    value_type: Option<Type>,
    /// Use hexadecimal in place of the stored types
    #[arg(short = 'x', long, conflicts_with = "text")]
    hex: bool,
    /// Use text in place of the stored types, with \xx for any byte
    #[arg(short, long)]
    text: bool,
}

impl TypeFlags {
    /// Returns the types of the keys and of the values of a table with these codecs.
    pub fn types(&self, [key, value]: [CodecName; 2]) -> [Type; 2] {
        [(&self.key_type, key), (&self.value_type, value)].map(|(given, codec)| match given {
            Some(given) => given.clone(),
            None if self.hex => Type::Hex,
            None if self.text => Type::Text,
            None => Type::of(codec),
        })
    }
}
