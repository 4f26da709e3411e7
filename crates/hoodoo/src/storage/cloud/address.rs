//! Table URLs.

use crate::error::{Error, Result};

/// Whose protocol a store speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    S3,
    Gcs,
    Azure,
}

/// A folder in an object store. As in Hadoop, nothing in its URL is percent-decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub service: Service,
    /// On Azure, the container.
    pub bucket: String,
    /// On Azure, the account's host, if the URL names it.
    pub host: Option<String>,
    pub prefix: String,
    pub uri: String,
}

impl Address {
    /// `None` for a location on disk.
    pub(crate) fn parse(location: &str) -> Result<Option<Self>> {
        let Some((scheme, rest)) = location.split_once("://").filter(|_| !location.starts_with("file:"))
        else {
            return Ok(None);
        };
        let scheme = scheme.to_ascii_lowercase();
        let service = match scheme.as_str() {
            "s3" | "s3a" | "s3n" => Service::S3,
            "gs" => Service::Gcs,
            "abfs" | "abfss" | "wasb" | "wasbs" | "az" => Service::Azure,
            _ => {
                return Err(Error::unsupported(format!(
                    "{scheme}:// locations are not supported: give a path, or an s3://, gs:// or abfss:// URL"
                )));
            }
        };
        let (authority, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let (bucket, host) = match authority.split_once('@') {
            Some((container, host)) if service == Service::Azure => (container, Some(host)),
            _ => (authority, None),
        };
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c))
        };
        // The URL goes into plans and messages, so one that may hold a secret is neither used nor repeated.
        if !is_name(bucket) || !host.is_none_or(is_name) || prefix.contains('?') {
            return Err(Error::usage(format!(
                "a {scheme}:// URL takes a bucket and a path, and nothing else: give credentials and endpoints as options"
            )));
        }
        let prefix = Vec::from_iter(prefix.split('/').filter(|part| !part.is_empty())).join("/");
        let uri = crate::storage::join(&format!("{scheme}://{authority}"), &prefix);
        Ok(Some(Self { service, bucket: bucket.to_owned(), host: host.map(str::to_owned), prefix, uri }))
    }
}
