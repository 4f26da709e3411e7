//! Parquet page kernels: splice, patch, gather and encode, one leaf column at a time.
//!
//! A [`Footer`] lists a file's [`Chunk`]s, and a [`Span`] is some rows of one. Spans are either
//! [`splice`]d into a new chunk, which copies compressed pages where it can, or decoded into a
//! [`Column`], whose rows can be encoded in any order. A [`FileWriter`] lays the chunks out as a file.
//!
//! The output is what parquet-mr writes by default, because some readers know nothing else: version 1
//! pages, and chunks that are either all PLAIN or all dictionary-encoded.

mod bounds;
mod chunk;
mod codec;
mod column;
mod decode;
mod dictionary;
mod encode;
mod encoded;
mod error;
mod footer;
mod hybrid;
mod levels;
mod page;
mod page_index;
mod patch;
mod picks;
mod plain;
mod schema;
mod shred;
mod splice;
mod thrift;
mod writer;

pub use crate::bounds::Bounds;
pub use crate::chunk::{Chunk, Source, Span};
pub use crate::codec::{Codec, Compression};
pub use crate::column::{Column, Reader};
pub use crate::encode::{Encoder, PAGE_ROWS};
pub use crate::encoded::{EncodedChunk, Summary};
pub use crate::error::{Error, Result};
pub use crate::footer::{Footer, read_metadata};
pub use crate::patch::{Edit, patch};
pub use crate::picks::Picks;
pub use crate::schema::{FileSchema, Kind, Leaf};
pub use crate::shred::shred;
pub use crate::splice::splice;
pub use crate::writer::FileWriter;
