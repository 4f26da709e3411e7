use std::ops::Range;

use bytes::Bytes;
use prost::Message;

use super::*;
use crate::wire::{Cursor, Put};
use crate::{Error, Result};

fn open(file: &[u8]) -> Result<Reader<impl FnMut(Range<u64>) -> Result<Bytes>>> {
    Reader::open(file.len() as u64, |range| {
        Ok(Bytes::copy_from_slice(&file[range.start as usize..range.end as usize]))
    })
}

fn cells(file: &[u8]) -> Result<Vec<(String, Vec<u8>)>> {
    let mut reader = open(file)?;
    let mut all = Vec::new();
    for number in 0..reader.block_count() {
        let mut block = reader.block(number)?;
        while let Some((key, value)) = block.next_cell()? {
            all.push((key.to_owned(), value.to_vec()));
        }
    }
    Ok(all)
}

fn write(cells: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut writer = Writer::default();
    cells.iter().for_each(|(key, value)| writer.append(key.as_bytes(), value).unwrap());
    writer.finish("\"bytes\"").unwrap()
}

#[test]
fn long_keys_round_trip_over_several_blocks_and_are_found_by_the_index() {
    let written: Vec<_> = (0..300).map(|n| (format!("{n:0300}"), vec![n as u8; 10_000])).collect();
    let file = write(&written);
    assert_eq!(cells(&file).unwrap(), written);

    let mut reader = open(&file).unwrap();
    assert_eq!((reader.block_count(), reader.schema_json().unwrap()), (3, "\"bytes\""));
    assert_eq!(reader.block_of("!"), None);
    for (key, _) in [&written[0], &written[101], &written[102], &written[299]] {
        let mut block = reader.block(reader.block_of(key).unwrap()).unwrap();
        assert!(
            std::iter::from_fn(|| block.next_cell().unwrap().map(|cell| cell.0 == key)).any(|found| found)
        );
    }
}

#[test]
fn a_base_file_can_be_taken_as_it_grows() {
    let written: Vec<_> = (0..30).map(|n| (format!("{n:02}"), vec![n; 100_000])).collect();
    let (mut writer, mut file) = (Writer::default(), Vec::new());
    for (key, value) in &written {
        writer.append(key.as_bytes(), value).unwrap();
        file.extend(writer.take());
    }
    assert!(!file.is_empty());
    file.extend(writer.finish_base_file("").unwrap());
    assert_eq!(cells(&file).unwrap(), written);
}

#[test]
fn a_file_may_be_empty() {
    assert_eq!(cells(&write(&[])).unwrap(), []);
}

#[test]
fn keys_out_of_order_or_repeated_are_rejected() {
    let mut writer = Writer::default();
    writer.append(b"b", b"").unwrap();
    assert!(writer.append(b"b", b"").is_err() && writer.append(b"a", b"").is_err());
    assert!(matches!(writer.append(&[b'c'; 40_000], b""), Err(Error::Unsupported(_))));
}

#[test]
fn lengths_use_hadoops_encoding() {
    for (value, bytes) in [(127, &[127][..]), (128, &[0x8f, 128]), (256, &[0x8e, 1, 0])] {
        let mut out = Vec::new();
        block::write_vint(&mut out, value);
        assert_eq!(out, bytes);
        assert_eq!(block::read_vint(&mut Cursor::new(bytes)).unwrap(), value);
    }
}

#[test]
fn a_changed_byte_is_an_error_or_changes_nothing() {
    let written = [("a".to_owned(), b"one".to_vec()), ("b".to_owned(), b"two".to_vec())];
    let file = write(&written);
    // The trailer has no checksum, so there the only promise is not to panic.
    let trailer = file.len() - TRAILER_LEN;
    for at in 0..trailer + 100 {
        let mut file = file.clone();
        file[at] ^= 0x41;
        let read = cells(&file);
        assert!(at >= trailer || read.is_err() || read.unwrap() == written, "byte {at}");
    }
}

/// Three index levels over two data blocks, with the bare index keys of Hudi's own writer.
#[test]
fn a_multi_level_index_leads_to_every_block() {
    let mut file = Vec::new();
    let mut add = |magic, payload: &[u8]| {
        let mut place = Vec::new();
        let offset = file.len();
        block::write(&mut file, magic, None, payload).unwrap();
        place.be_i64(offset as i64);
        place.be_len(file.len() - offset);
        (offset as u64, place)
    };
    let inner_index = |entries: &[(&[u8], u8)]| {
        let mut out = Vec::new();
        out.be_len(entries.len());
        (0..=entries.len()).for_each(|n| out.be_len(n * 15));
        entries.iter().for_each(|(place, key)| out.extend([place, &[0, 1, *key][..]].concat()));
        out
    };
    let leaves = [b'a', b'm'].map(|key| {
        let (_, data) = add(block::DATA, &[0, 0, 0, 3, 0, 0, 0, 1, 0, 1, key, 7]);
        add(block::LEAF_INDEX, &inner_index(&[(&data, key)])).1
    });
    let (_, middle) = add(block::INTERMEDIATE_INDEX, &inner_index(&[(&leaves[0], b'a'), (&leaves[1], b'm')]));
    let trailer = Trailer {
        root_index_offset: Some(add(block::ROOT_INDEX, &[&middle[..], &[3, 0, 1, b'a']].concat()).0),
        file_info_offset: Some(add(block::FILE_INFO, b"PBUF\0").0),
        root_index_entries: Some(1),
        index_levels: Some(3),
        codec: Some(block::GZIP),
        ..Trailer::default()
    };
    let mut trailer = [&TRAILER_MAGIC[..], &trailer.encode_length_delimited_to_vec()].concat();
    trailer.resize(TRAILER_LEN, MAJOR_VERSION);
    file.extend(trailer);

    assert_eq!(cells(&file).unwrap(), [("a".to_owned(), vec![7]), ("m".to_owned(), vec![7])]);
    assert_eq!(["l", "m"].map(|key| open(&file).unwrap().block_of(key)), [Some(0), Some(1)]);
}
