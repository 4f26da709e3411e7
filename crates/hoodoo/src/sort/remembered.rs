//! The order that a table was last clustered in, which later runs keep.

use serde::{Deserialize, Serialize};

use super::Order;
use crate::error::{Context, Error, Result};
use crate::storage::Storage;

const PATH: &str = ".hoodie/.aux/hoodoo-layout.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    order: Order,
}

impl Order {
    /// The order of the table's last sorted clustering, if Hoodoo made it.
    pub fn remembered(storage: &Storage) -> Result<Option<Self>> {
        let Some(bytes) = storage.get_opt(PATH)? else { return Ok(None) };
        let stored: Stored = serde_json::from_slice(&bytes)
            .context(|| format!("{} is damaged: give the sort columns again", storage.uri(PATH)))?;
        if stored.version > VERSION {
            return Err(Error::unsupported(format!("{} is from a newer Hoodoo", storage.uri(PATH))));
        }
        Ok(Some(stored.order))
    }

    pub(crate) fn remember(&self, storage: &Storage) -> Result<()> {
        if Self::remembered(storage).is_ok_and(|known| known.as_ref() == Some(self)) {
            return Ok(());
        }
        storage.put(PATH, serde_json::to_vec(&Stored { version: VERSION, order: self.clone() })?)
    }

    pub(crate) fn forget(storage: &Storage) -> Result<()> {
        storage.delete(PATH).map(drop)
    }
}
