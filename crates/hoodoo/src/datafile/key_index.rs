//! The footer keys by which Hudi's bloom index finds a record key's file.

use hoodoo_format::bloom::{self, BloomFilter};
use hoodoo_format::config::TableConfig;
use hoodoo_format::metadata::BLOOM_FILTERS;
use hoodoo_pages::{Bounds, Column, EncodedChunk, Leaf, Span};

use super::{Queue, Segment, Workspace};
use crate::error::Result;
use crate::lanes::in_lanes;
use crate::options::{Options, keys};

/// The footer keys of the least and the greatest record key.
pub(crate) const KEY_RANGE_KEYS: [&str; 2] = ["hoodie_min_record_key", "hoodie_max_record_key"];

/// The false-positive rate that Java aims at.
const BEST_RATE: f64 = 1e-9;

/// The worst rate for a table whose writers are known to use the filter.
const USEFUL_RATE: f64 = 0.01;

/// Readers fetch and parse the whole footer, filter included.
const MOST_BITS: u64 = 64 << 20;

/// Whether the table's writers look keys up in bloom filters, as far as its indexes and `options` show.
pub(crate) fn uses_bloom_index(config: &TableConfig, options: &Options) -> bool {
    options.get(&keys::INDEX_TYPE).to_ascii_uppercase().ends_with("BLOOM")
        || config.metadata_partitions().contains(&BLOOM_FILTERS)
}

/// Collects one file's record keys.
pub(super) struct KeyIndex<'a> {
    leaf: &'a Leaf,
    is_relied_on: bool,
    workspace: Workspace<'a>,
    keys: u64,
    /// Still encoded. Emptied once there are too many keys for a filter.
    chunks: Vec<Span>,
}

impl<'a> KeyIndex<'a> {
    pub fn new(leaf: &'a Leaf, is_relied_on: bool, workspace: Workspace<'a>) -> Self {
        Self { leaf, is_relied_on, workspace, keys: 0, chunks: Vec::new() }
    }

    pub fn add(&mut self, chunk: &EncodedChunk) -> Result<()> {
        self.keys += chunk.rows() as u64;
        match self.shape(self.keys) {
            Some(_) => self.chunks.push(self.workspace.scratch.keep(chunk)?),
            None => self.chunks.clear(),
        }
        Ok(())
    }

    /// The footer bytes that the filter of `keys` keys takes.
    pub fn footer_bytes(&self, keys: u64) -> u64 {
        self.shape(keys).map_or(0, |(bits, _)| u64::from(bits) / 6)
    }

    /// The bits and hashes of the smallest filter that rejects as much as Java's would.
    ///
    /// Java's stops growing at 120,000 keys, and past about a million it rejects nothing. A filter of all
    /// ones does as well then, without reading a key.
    fn shape(&self, keys: u64) -> Option<(u32, u32)> {
        let java_rate = bloom::java_false_positive_rate(keys);
        if java_rate > 0.999 && !self.is_relied_on {
            return None;
        }
        let rate = java_rate.clamp(BEST_RATE, if self.is_relied_on { USEFUL_RATE } else { 0.5 });
        let hashes = (-rate.log2()).ceil();
        let bits = (-hashes * keys as f64 / (1.0 - rate.powf(hashes.recip())).ln()).ceil() as u64;
        // A quarter of the workspace holds a filter for each lane, and the text that they become.
        let affordable = MOST_BITS.min(2 * self.workspace.bytes / (self.workspace.lanes as u64 + 4));
        let hashes =
            if bits > affordable { (hashes * affordable as f64 / bits as f64).ceil() } else { hashes };
        Some((bits.clamp(64, affordable.max(64)) as u32, hashes as u32))
    }

    /// The footer's pairs, given the keys' bounds.
    pub fn finish(self, bounds: Option<&Bounds>) -> Result<Vec<(&'static str, String)>> {
        let filter = match self.shape(self.keys) {
            Some((bits, hashes)) => self.fill(bits, hashes)?,
            None => BloomFilter::all_ones(),
        };
        let mut pairs =
            vec![(bloom::FOOTER_KEY, filter.to_base64()), (bloom::TYPE_FOOTER_KEY, bloom::SIMPLE.into())];
        if let Some((min, max)) = bounds.and_then(range_in_javas_order) {
            pairs.extend(KEY_RANGE_KEYS.into_iter().zip([min, max]));
        }
        Ok(pairs)
    }

    fn fill(&self, bits: u32, hashes: u32) -> Result<BloomFilter> {
        let lanes = self.workspace.lanes.min(self.keys.div_ceil(10_000) as usize);
        let filters = in_lanes(&Vec::from_iter(0..lanes), lanes, |&lane| -> Result<_> {
            let share =
                |span: &Span| span.slice(span.rows() * lane / lanes..span.rows() * (lane + 1) / lanes);
            let shares = self.chunks.iter().map(share).filter(|span| span.rows() > 0);
            let mut keys = Queue::of(
                std::slice::from_ref(self.leaf),
                shares.map(|span| Segment { spans: vec![span] }).collect(),
            );
            let mut filter = BloomFilter::with_shape(bits, hashes);
            loop {
                let rows = keys.look_ahead(usize::MAX, |footprint| footprint.bytes(1) <= 4 << 20)?.rows;
                if rows == 0 {
                    return Ok(filter);
                }
                let mut column = Column::without_dictionary(self.leaf);
                column.append(&Segment::column(&keys.front(rows), 0))?;
                filter.insert_all(column.read(0..rows).flatten());
                keys.advance(rows);
            }
        })?;
        let mut filter = BloomFilter::with_shape(bits, hashes);
        filters.iter().for_each(|part| filter.union(part));
        Ok(filter)
    }
}

/// Java compares keys by UTF-16 unit, which differs from byte order only between characters above U+FFFF
/// and those from U+E000. If a bound could be affected there is no range, and Java asks the filter alone.
fn range_in_javas_order(bounds: &Bounds) -> Option<(String, String)> {
    let (min, max) = (str::from_utf8(&bounds.min).ok()?, str::from_utf8(&bounds.max).ok()?);
    let agree =
        !min.contains(|c| ('\u{e000}'..='\u{ffff}').contains(&c)) && !max.contains(|c| c > '\u{ffff}');
    agree.then(|| (min.to_owned(), max.to_owned()))
}
