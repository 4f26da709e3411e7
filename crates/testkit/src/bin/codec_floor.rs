//! Prints the seconds that one thread needs for the codec calls of a rewrite, and nothing else.
//!
//! Standard input has a line `read PATH` or `written PATH` for each Parquet file. A page that is on both sides
//! could have been copied, so it costs nothing.

use std::collections::HashSet;
use std::error::Error;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hoodoo_pages::{Codec, Compression};
use parquet::file::reader::{FileReader, SerializedFileReader};
use twox_hash::XxHash3_64;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let lines = std::io::read_to_string(std::io::stdin())?;
    let files = |side| Vec::from_iter(lines.lines().filter_map(|line| line.strip_prefix(side)));
    let (read, written) = (files("read "), files("written "));
    let (mut were_read, mut were_written) = (HashSet::new(), HashSet::new());
    let (mut packed, mut unpacked, mut spent) = (Vec::new(), Vec::new(), Duration::ZERO);

    each_page(&read, |_, hash, _| Ok(_ = were_read.insert(hash)))?;
    each_page(&written, |codec, hash, page| {
        were_written.insert(hash);
        if !were_read.contains(&hash) {
            let start = Instant::now();
            Compression::from(codec).compress(page, &mut packed)?;
            spent += start.elapsed();
        }
        Ok(())
    })?;
    each_page(&read, |codec, hash, page| {
        if !were_written.contains(&hash) {
            let stored = Compression::from(codec).compress(page, &mut packed)?;
            let start = Instant::now();
            codec.decompress(stored, page.len(), &mut unpacked)?;
            spent += start.elapsed();
        }
        Ok(())
    })?;
    println!("{}", spent.as_secs_f64());
    Ok(())
}

/// Shows `visit` the codec, hash and decompressed bytes of each page.
fn each_page(files: &[&str], mut visit: impl FnMut(Codec, u64, &[u8]) -> Result<()>) -> Result<()> {
    for path in files {
        let file = SerializedFileReader::new(Bytes::from(std::fs::read(path)?))?;
        for group in 0..file.num_row_groups() {
            let group = file.get_row_group(group)?;
            for (column, chunk) in group.metadata().columns().iter().enumerate() {
                let codec = Codec::stored_as(chunk.compression_codec()).ok_or("an unknown codec")?;
                for page in group.get_column_page_reader(column)? {
                    let page = page?;
                    visit(codec, XxHash3_64::oneshot(page.buffer()), page.buffer())?;
                }
            }
        }
    }
    Ok(())
}
