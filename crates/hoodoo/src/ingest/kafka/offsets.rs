//! Hudi Streamer's form of a position: the topic, then the next offset of each partition.

use std::collections::BTreeMap;

use crate::error::{Error, Result};

pub(super) type Offsets = BTreeMap<i32, i64>;

pub(super) fn parse(text: &str) -> Result<Offsets> {
    let pair = |pair: &str| {
        let (partition, offset) = pair.split_once(':')?;
        Some((partition.trim().parse().ok()?, offset.trim().parse().ok().filter(|offset| *offset >= 0)?))
    };
    let offsets: Option<_> = text.split(',').skip(1).map(pair).collect();
    offsets.ok_or_else(|| {
        Error::failed(format!("the table's checkpoint {text:?} is not of the form topic,0:120,1:98"))
    })
}

pub(super) fn spell(topic: &str, offsets: &Offsets) -> String {
    let pairs = offsets.iter().map(|(partition, offset)| format!(",{partition}:{offset}"));
    [topic.to_owned()].into_iter().chain(pairs).collect()
}
