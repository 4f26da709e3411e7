use bytes::Bytes;

use super::*;
use crate::wrapped::Wrapped;

fn scan(file: &[u8]) -> Result<Vec<Entry>> {
    let read =
        |range: Range<u64>| Ok(Bytes::copy_from_slice(&file[range.start as usize..range.end as usize]));
    Scanner::new(file.len() as u64, read).collect()
}

fn block(instant: &str, content: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    write_block(&mut out, BlockKind::AvroData, &Header::data(instant, "{}"), content);
    out
}

fn outline(entries: &[Entry]) -> Vec<String> {
    let describe = |entry: &Entry| match entry {
        Entry::Block(block) => format!("ok {}", block.header.require(HeaderKey::Instant).unwrap()),
        Entry::Damaged(damage) => format!("bad {}", damage.instant.as_deref().unwrap_or("?")),
    };
    entries.iter().map(describe).collect()
}

#[test]
fn a_rollback_block_written_by_java_is_read_and_framed_alike() {
    let java = [
        &b"#HUDI#\0\0\0\0\0\0\0\x5b\0\0\0\x01\0\0\0\0\0\0\0\x03"[..],
        b"\0\0\0\0\0\0\0\x1120250126040936578",
        b"\0\0\0\x03\0\0\0\x010",
        b"\0\0\0\x01\0\0\0\x1120250126040826878",
        b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x61",
    ]
    .concat();
    let header = Header::rollback("20250126040936578", "20250126040826878");
    let mut ours = Vec::new();
    write_block(&mut ours, BlockKind::Rollback, &header, &[]);

    let expected =
        [Entry::Block(Block { kind: BlockKind::Rollback, header, range: 0..105, content: 93..93 })];
    assert_eq!(scan(&java).unwrap(), expected);
    assert_eq!(scan(&ours).unwrap(), expected);
}

#[test]
fn scanning_leaves_large_content_unread_and_copes_with_long_headers() {
    let mut file = block("1", &vec![7; 4 << 20]);
    write_block(&mut file, BlockKind::Delete, &Header::data("2", &"x".repeat(100_000)), b"end");
    let file = Bytes::from(file);
    let mut fetched = 0;
    let read = |range: Range<u64>| {
        fetched += range.end - range.start;
        Ok(file.slice(range.start as usize..range.end as usize))
    };
    let entries = Scanner::new(file.len() as u64, read).collect::<Result<Vec<_>>>().unwrap();
    assert_eq!(outline(&entries), ["ok 1", "ok 2"]);
    assert!(fetched < 512 << 10, "{fetched} bytes were read");
}

#[test]
fn a_block_torn_anywhere_is_reported_and_the_next_one_found() {
    let torn = block("2", b"some content");
    for kept in MAGIC.len()..torn.len() {
        let file = [&block("1", b"a")[..], &torn[..kept], &block("3", b"c")].concat();
        let outline = outline(&scan(&file).unwrap());
        assert_eq!((outline.len(), &*outline[0], &*outline[2]), (3, "ok 1", "ok 3"), "{kept} bytes kept");
        assert!(outline[1].starts_with("bad"));
    }
    assert_eq!(outline(&scan(&torn[..torn.len() - 1]).unwrap()), ["bad 2"]);
}

#[test]
fn no_changed_byte_panics_or_leaves_a_gap() {
    let file = [block("1", b"a"), block("2", b"b")].concat();
    for (at, flip) in (0..file.len()).flat_map(|at| [(at, 0x01), (at, 0x80), (at, 0xff)]) {
        let mut file = file.clone();
        file[at] ^= flip;
        let Ok(entries) = scan(&file) else { continue };
        let end = entries.iter().fold(0, |position, entry| {
            let (Entry::Block(Block { range, .. }) | Entry::Damaged(Damage { range, .. })) = entry;
            assert_eq!(range.start, position);
            range.end
        });
        assert_eq!(end, file.len() as u64);
    }
}

#[test]
fn deletes_match_javas_bytes() {
    let delete = Delete { key: "a", partition: Some(""), ordering: Wrapped::Int(0) };
    assert_eq!(encode_deletes(&[delete]), b"\0\0\0\x03\0\0\0\x09\x02\x02\x02a\x02\0\x04\0\0");
    assert_eq!(encode_deletes(&[]), b"\0\0\0\x03\0\0\0\x01\0");
}

#[test]
fn every_kind_of_ordering_value_round_trips() {
    let deletes = [
        Wrapped::Null,
        Wrapped::Boolean(true),
        Wrapped::Int(i32::MIN),
        Wrapped::Long(i64::MIN),
        Wrapped::Float(1.5),
        Wrapped::Double(-2.5),
        Wrapped::Bytes(vec![0, 255]),
        Wrapped::String("é".into()),
        Wrapped::Date(-1),
        Wrapped::Decimal(vec![1, 2]),
        Wrapped::TimeMicros(3),
        Wrapped::TimestampMicros(i64::MAX),
        Wrapped::Several(vec![Wrapped::Long(1), Wrapped::LocalDate(2)]),
    ]
    .map(|ordering| Delete { key: "k", partition: None, ordering });
    assert_eq!(decode_deletes(&encode_deletes(&deletes)).unwrap(), deletes);
}

#[test]
fn kryo_delete_blocks_are_refused() {
    assert!(
        matches!(decode_deletes(b"\0\0\0\x02\0\0\0\0"), Err(Error::Unsupported(why)) if why.contains("Kryo"))
    );
}

#[test]
fn avro_records_resume_where_a_piece_ends() {
    let content = encode_avro_records(&["one", "three"]);
    let (preamble, body) = content.split_at(AvroRecords::PREAMBLE_LEN);
    let mut records = AvroRecords::new(preamble).unwrap();
    let mut piece = &body[..13];
    assert_eq!(records.next(&mut piece).unwrap(), Some(&b"one"[..]));
    assert_eq!((records.next(&mut piece).unwrap(), piece.len(), records.remaining()), (None, 6, 1));
    assert_eq!(records.next(&mut &body[7..]).unwrap(), Some(&b"three"[..]));
    assert_eq!(records.remaining(), 0);
}
