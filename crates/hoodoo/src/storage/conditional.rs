//! Replacing a file only if it is still as it was seen.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use object_store::{ObjectStoreExt, PutMode, UpdateVersion};

use super::{Storage, cloud, found};
use crate::error::{Context, Result};

/// One state of a file.
#[derive(Clone, Debug)]
pub(crate) struct Version(UpdateVersion);

impl Storage {
    /// Reads a whole file with its version, if there is one.
    pub(crate) fn get_versioned(&self, path: &str) -> Result<Option<(Bytes, Version)>> {
        let key = self.key(path)?;
        let read = self.call(async |store| {
            let Some(object) = found(store.get(&key).await)? else { return Ok(None) };
            let version =
                UpdateVersion { e_tag: object.meta.e_tag.clone(), version: object.meta.version.clone() };
            Ok(Some((super::whole(object).await?, Version(version))))
        });
        read.context(|| self.doing("read", path))
    }

    /// Writes a file if it has the version `expected`, or without one if it is absent.
    ///
    /// `None` and an error both leave open whether it was written: the answer to a first try may have been lost.
    pub(crate) fn put_if(
        &self,
        path: &str,
        content: Bytes,
        expected: Option<&Version>,
    ) -> Result<Option<Version>> {
        use object_store::Error::{AlreadyExists, Precondition};
        let (key, mode) =
            (self.key(path)?, expected.map_or(PutMode::Create, |seen| PutMode::Update(seen.0.clone())));
        let put = self.call(async |store| {
            let put = async || store.put_opts(&key, content.clone().into(), mode.clone().into()).await;
            match cloud::despite_resets(put).await {
                Err(AlreadyExists { .. } | Precondition { .. }) => Ok(None),
                put => put.map(|put| Some(Version(put.into()))),
            }
        });
        put.context(|| self.doing("write", path))
    }

    /// Whether the server refuses both kinds of conditional put to `path`, which holds `content`.
    ///
    /// One that does not know the conditions answers that all went well. Each bucket is asked once.
    pub(crate) fn honours_conditions(&self, path: &str, content: &Bytes) -> Result<bool> {
        let Some(cloud) = self.cloud().filter(|cloud| !cloud.is_probed.load(Relaxed)) else {
            return Ok(true);
        };
        let never =
            Version(UpdateVersion { e_tag: Some(format!("\"{:032}\"", 0)), version: Some("1".to_owned()) });
        let puts =
            self.each(&[None, Some(&never)], |expected| self.put_if(path, content.clone(), *expected))?;
        let honours = puts.iter().all(Option::is_none);
        cloud.is_probed.store(honours, Relaxed);
        Ok(honours)
    }
}
