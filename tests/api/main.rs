//! The public API, one file to a topic.

mod codecs;
