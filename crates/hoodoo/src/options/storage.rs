//! Endpoints and credentials of object stores, under object_store's names.

use std::collections::BTreeMap;
use std::fmt;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;

use super::foreign::nearest;
use crate::error::{Error, Result};

pub(crate) const AWS_PROFILE: &str = "aws_profile";
pub(crate) const AZURE_CONNECTION_STRING: &str = "azure_storage_connection_string";

/// What a mistyped key is compared with. object_store does not list its keys.
const USUAL_KEYS: [&str; 24] = [
    "allow_http",
    "aws_access_key_id",
    "aws_allow_http",
    "aws_endpoint",
    "aws_endpoint_url",
    AWS_PROFILE,
    "aws_region",
    "aws_secret_access_key",
    "aws_server_side_encryption",
    "aws_session_token",
    "aws_skip_signature",
    "azure_client_id",
    "azure_client_secret",
    "azure_storage_account_key",
    "azure_storage_account_name",
    AZURE_CONNECTION_STRING,
    "azure_storage_endpoint",
    "azure_storage_sas_key",
    "azure_tenant_id",
    "endpoint",
    "google_application_credentials",
    "google_service_account",
    "google_service_account_key",
    "region",
];

const HADOOP_KEYS: [(&str, &str); 9] = [
    ("fs.s3a.access.key", "aws_access_key_id"),
    ("fs.s3a.secret.key", "aws_secret_access_key"),
    ("fs.s3a.session.token", "aws_session_token"),
    ("fs.s3a.endpoint", "aws_endpoint"),
    ("fs.s3a.endpoint.region", "aws_region"),
    ("fs.s3a.encryption.algorithm", "aws_server_side_encryption"),
    ("fs.s3a.server-side-encryption-algorithm", "aws_server_side_encryption"),
    ("fs.s3a.encryption.key", "aws_sse_kms_key_id"),
    ("fs.s3a.server-side-encryption.key", "aws_sse_kms_key_id"),
];

/// Hudi's credentials for DynamoDB, which Java does not use for S3.
pub(crate) const DYNAMODB_KEYS: [(&str, &str); 3] = [
    ("hoodie.aws.access.key", "aws_access_key_id"),
    ("hoodie.aws.secret.key", "aws_secret_access_key"),
    ("hoodie.aws.session.token", "aws_session_token"),
];

/// Kept apart from other options, so that nothing that shows or stores those can show a secret.
#[derive(Clone, Default)]
pub(crate) struct StorageOptions(BTreeMap<String, String>);

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl StorageOptions {
    pub(super) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
        let key = from_hadoop(&key).unwrap_or(&key);
        if !is_known(key) {
            let suggestion = nearest(key, USUAL_KEYS.into_iter(), key.len() / 3);
            let suggestion = suggestion.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
            return Err(Error::usage(format!("unknown storage option {key}{suggestion}")));
        }
        match (key, value) {
            (_, "") => self.0.remove(key),
            ("aws_server_side_encryption", "SSE-KMS") => self.0.insert(key.to_owned(), "aws:kms".to_owned()),
            _ => self.0.insert(key.to_owned(), value.to_owned()),
        };
        Ok(())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }
}

/// Whether a key among Hudi's options is meant for an object store.
pub(super) fn claims(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["aws_", "azure_", "google_"].iter().any(|prefix| key.starts_with(prefix))
        || from_hadoop(&key).is_some()
        || DYNAMODB_KEYS.iter().any(|(name, _)| *name == key)
}

fn from_hadoop(key: &str) -> Option<&'static str> {
    let key = key.strip_prefix("spark.").unwrap_or(key);
    let key = key.strip_prefix("hadoop.").unwrap_or(key);
    HADOOP_KEYS.iter().find(|(name, _)| *name == key).map(|(_, ours)| *ours)
}

fn is_known(key: &str) -> bool {
    [AWS_PROFILE, AZURE_CONNECTION_STRING].contains(&key)
        || DYNAMODB_KEYS.iter().any(|(name, _)| *name == key)
        || key.parse::<AmazonS3ConfigKey>().is_ok()
        || key.parse::<AzureConfigKey>().is_ok()
        || key.parse::<GoogleConfigKey>().is_ok()
}
