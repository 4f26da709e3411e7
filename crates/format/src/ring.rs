//! The buckets of one partition under consistent hashing (Java's `HoodieConsistentHashingMetadata`).

use std::collections::BTreeMap;

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use crate::records::ClusteringGroup;
use crate::{Error, Result};

/// The instant of a partition's first ring.
pub const FIRST_INSTANT: &str = "00000000000000";

const HIGHEST_HASH: u32 = i32::MAX.cast_unsigned();
const PARTITION_KEY: &str = "clustering.group.partition";
const CHILDREN_KEY: &str = "clustering.group.child.node";
const SEQUENCE_KEY: &str = "clustering.group.sequence.no";

/// What a node of a plan does to the ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Tag {
    /// It is part of a ring already.
    #[default]
    Normal,
    /// It is added, in place of any node with its value.
    Replace,
    /// The node with its value goes.
    Delete,
}

/// A bucket. It holds the hashes above the value of the node before it, up to its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    /// Its highest hash.
    pub value: u32,
    /// Its file group's id without the `-0`. A node that is deleted has none.
    pub file_id_prefix: Option<String>,
    /// What it does, if it is part of a plan.
    #[serde(default)]
    pub tag: Tag,
}

impl Node {
    /// The id of its file group.
    pub fn file_id(&self) -> String {
        format!("{}-0", self.file_id_prefix.as_deref().unwrap_or_default())
    }
}

/// The content of a `.hashing_meta` file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ring {
    version: u32,
    /// The partition.
    pub partition_path: String,
    /// The clustering that made it, or [`FIRST_INSTANT`].
    pub instant: String,
    /// Java does not keep it up to date.
    num_buckets: usize,
    /// How many clusterings have changed it.
    pub seq_no: u32,
    nodes: Vec<Node>,
}

impl Ring {
    /// A partition's first ring. Its ids follow from its arguments, so writers that race agree.
    pub fn first(partition: &str, buckets: u32) -> Self {
        let step = HIGHEST_HASH.div_ceil(buckets.max(1));
        let value = |number: u32| number.saturating_mul(step).min(HIGHEST_HASH);
        let node = |number: u32| {
            let ends = [value(number - 1), value(number)].map(|end| u64::from(end).to_be_bytes());
            let digest = Md5::new().chain_update(ends.as_flattened()).chain_update(partition).finalize();
            let prefix = uuid::Builder::from_md5_bytes(digest.into()).into_uuid();
            Node { value: value(number), file_id_prefix: Some(prefix.to_string()), tag: Tag::Normal }
        };
        let mut nodes: Vec<_> = (1..=buckets.max(1)).map(node).collect();
        nodes.dedup_by_key(|node| node.value);
        let (partition_path, instant) = (partition.to_owned(), FIRST_INSTANT.to_owned());
        Self { version: 0, partition_path, instant, num_buckets: nodes.len(), seq_no: 0, nodes }
    }

    /// Reads a `.hashing_meta` file.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut ring: Self = serde_json::from_slice(bytes).map_err(invalid_json)?;
        if ring.nodes.is_empty() {
            return Err(Error::malformed("it has no buckets"));
        }
        check_ids(&ring.nodes)?;
        ring.nodes.sort_by_key(|node| node.value);
        Ok(ring)
    }

    /// The file's content.
    pub fn to_json(&self) -> Result<Vec<u8>> {
        serde_json::to_vec_pretty(self).map_err(invalid_json)
    }

    /// The buckets, by value. There is one at least.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The position of the bucket that holds `hash`.
    pub fn owner(&self, hash: u32) -> usize {
        self.nodes.partition_point(|node| node.value < hash) % self.nodes.len()
    }

    /// The value that cuts the bucket at position `at` in two, unless it is too narrow.
    pub fn midpoint(&self, at: usize) -> Option<u32> {
        let own = self.nodes.get(at)?.value;
        let previous = self.nodes.get(at.checked_sub(1).unwrap_or(self.nodes.len() - 1))?.value;
        let wrap = if previous >= own { 1 << 31 } else { 0 };
        let middle = ((u64::from(previous) + u64::from(own) + wrap) >> 1) as u32 & HIGHEST_HASH;
        (middle != previous && middle != own).then_some(middle)
    }

    /// The ring that the clustering at `instant` leaves, given the `children` of all its groups.
    pub fn resized<'a>(&self, instant: &str, children: impl IntoIterator<Item = &'a Node>) -> Result<Self> {
        let mut nodes: BTreeMap<_, _> = self.nodes.iter().map(|node| (node.value, node.clone())).collect();
        for child in children {
            match child.tag {
                Tag::Delete => nodes.remove(&child.value),
                _ => nodes.insert(child.value, Node { tag: Tag::Normal, ..child.clone() }),
            };
        }
        if nodes.is_empty() {
            return Err(Error::malformed("the plan leaves no bucket"));
        }
        Ok(Self {
            instant: instant.to_owned(),
            num_buckets: nodes.len(),
            seq_no: self.seq_no.saturating_add(1),
            nodes: nodes.into_values().collect(),
            ..self.clone()
        })
    }
}

fn invalid_json(error: serde_json::Error) -> Error {
    Error::malformed(error.to_string())
}

/// Ids become parts of file names.
fn check_ids(nodes: &[Node]) -> Result<()> {
    let is_id =
        |id: &str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    match nodes
        .iter()
        .find(|node| node.tag != Tag::Delete && !node.file_id_prefix.as_deref().is_some_and(is_id))
    {
        Some(node) => {
            Err(Error::malformed(format!("the bucket that ends at {} has no valid file id", node.value)))
        }
        None => Ok(()),
    }
}

/// What one group of a clustering plan does to its partition's ring.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resize {
    /// The nodes that it adds and removes.
    pub children: Vec<Node>,
    /// The [`Ring::seq_no`] of the ring that it was planned for.
    pub seq_no: u32,
}

impl Resize {
    /// `None` if `group` is not one of a consistent hashing plan.
    pub fn of(group: &ClusteringGroup) -> Result<Option<Self>> {
        let Some(children) = group.extra_metadata.get(CHILDREN_KEY) else { return Ok(None) };
        let children: Vec<Node> = serde_json::from_str(children).map_err(invalid_json)?;
        check_ids(&children)?;
        let seq_no = group.extra_metadata.get(SEQUENCE_KEY).and_then(|number| number.parse().ok());
        let seq_no = seq_no.ok_or_else(|| Error::malformed(format!("{SEQUENCE_KEY} is not a number")))?;
        Ok(Some(Self { children, seq_no }))
    }

    /// The nodes that get a file group.
    pub fn outputs(&self) -> impl Iterator<Item = &Node> {
        self.children.iter().filter(|child| child.tag != Tag::Delete)
    }

    /// The extra metadata of its group in a stored plan.
    pub fn to_metadata(&self, partition: &str) -> BTreeMap<String, String> {
        let children = serde_json::json!(self.children).to_string();
        [
            (PARTITION_KEY, partition.to_owned()),
            (CHILDREN_KEY, children),
            (SEQUENCE_KEY, self.seq_no.to_string()),
        ]
        .map(|(key, value)| (key.to_owned(), value))
        .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_ring_is_javas() {
        let ring = Ring::first("par1", 4);
        let ends = [&ring.nodes[0], &ring.nodes[3]].map(|node| (node.value, node.file_id()));
        assert_eq!(ends[0], (536870912, "d3193f76-8d86-3bfc-adfd-ebc221f531fb-0".to_owned()));
        assert_eq!(ends[1], (2147483647, "a38e6955-76b8-3ae8-b344-1473b665c04e-0".to_owned()));
        assert_eq!(Ring::parse(&ring.to_json().unwrap()).unwrap(), ring);
    }

    #[test]
    fn buckets_are_halved_where_java_halves_them() {
        let ring = Ring::first("lisbon", 2);
        assert_eq!([0, 1].map(|at| ring.midpoint(at)), [Some(536870911), Some(1610612735)]);
    }

    #[test]
    fn hashes_past_the_last_bucket_go_round_to_the_first() {
        let gone = Node { value: HIGHEST_HASH, file_id_prefix: None, tag: Tag::Delete };
        let ring = Ring::first("", 4).resized("1", [&gone]).unwrap();
        assert_eq!([0, 536870912, 536870913, HIGHEST_HASH].map(|hash| ring.owner(hash)), [0, 0, 1, 0]);
    }

    #[test]
    fn an_id_that_is_a_path_is_refused() {
        let json = String::from_utf8(Ring::first("par1", 4).to_json().unwrap()).unwrap();
        assert!(Ring::parse(json.replace("d3193f76", "../").as_bytes()).is_err());
    }
}
