//! A client's settings: options first, then the environment, then an AWS profile.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{BackoffConfig, ObjectStore, RetryConfig};

use super::address::{Address, Service};
use super::profile::{CredentialCommand, Profile};
use super::redact::Redactor;
use crate::error::{Error, Result};
use crate::options::storage::{AWS_PROFILE, AZURE_CONNECTION_STRING, DYNAMODB_KEYS};
use crate::options::{Options, keys};

/// Environment variables, by name.
pub(crate) type Environment = BTreeMap<String, String>;

pub(crate) fn environment() -> Environment {
    let text =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    text.filter(|(_, value)| !value.is_empty()).collect()
}

/// Any one of these says who the caller is, so a later source adds none of them.
const IDENTITIES: [&str; 20] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "aws_session_token",
    "aws_web_identity_token_file",
    "aws_skip_signature",
    "azure_storage_account_key",
    "azure_storage_sas_key",
    "azure_storage_token",
    "azure_storage_client_secret",
    "azure_federated_token_file",
    "azure_use_azure_cli",
    "azure_skip_signature",
    "azure_storage_use_emulator",
    "azure_credential_type",
    "azure_fabric_session_token",
    "google_service_account",
    "google_service_account_key",
    "google_application_credentials",
    "google_bearer_token",
    "google_skip_signature",
];

const ENDPOINTS: [&str; 4] =
    ["aws_endpoint", "aws_endpoint_url_s3", "azure_storage_endpoint", "google_base_url"];

/// Variables that the clouds' own tools read, and object_store does not.
const OTHER_VARIABLES: [(&str, &str); 4] = [
    ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "aws_metadata_endpoint"),
    ("AZURE_STORAGE_ACCOUNT", "azure_storage_account_name"),
    ("AZURE_STORAGE_KEY", "azure_storage_account_key"),
    ("IDENTITY_ENDPOINT", "azure_msi_endpoint"),
];

/// It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Settings {
    service: Service,
    /// By object_store's first name for each key.
    values: BTreeMap<String, String>,
    command: Option<Vec<String>>,
    retries: usize,
}

impl Settings {
    pub(super) fn for_table(address: &Address, options: &Options, environment: &Environment) -> Result<Self> {
        let mut settings = Self::new(address.service, options);
        if let Some(host) = &address.host {
            settings.add([("azure_storage_account_name", host.split('.').next().unwrap_or(host))]);
        }
        settings.gather(options, environment)?;
        if let Some(host) = &address.host {
            settings.add([("azure_storage_endpoint", host.replacen(".dfs.", ".blob.", 1).as_str())]);
        }
        Ok(settings)
    }

    /// The AWS identity with which Java would call DynamoDB.
    pub(crate) fn for_dynamodb(options: &Options, environment: &Environment) -> Result<Self> {
        let mut settings = Self::new(Service::S3, options);
        settings
            .add(DYNAMODB_KEYS.iter().filter_map(|(name, ours)| Some((*ours, options.storage().get(name)?))));
        settings.gather(options, environment).map(|()| settings)
    }

    fn new(service: Service, options: &Options) -> Self {
        Self { service, values: BTreeMap::new(), command: None, retries: options.get(&keys::STORAGE_RETRIES) }
    }

    fn gather(&mut self, options: &Options, environment: &Environment) -> Result<()> {
        let given = options.storage();
        self.add(given.iter());
        self.add(given.get(AZURE_CONNECTION_STRING).into_iter().flat_map(connection_string));
        if let Some(name) = given.get(AWS_PROFILE) {
            self.add_profile(Some(name), environment)?;
        }

        let variable = |name: &str| environment.get(name).map(String::as_str);
        let for_a_cloud =
            |name: &str| ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|prefix| name.starts_with(prefix));
        let named = environment.iter().filter(|(name, _)| for_a_cloud(name));
        let others = OTHER_VARIABLES.iter().filter_map(|(name, ours)| Some((*ours, variable(name)?)));
        self.add(others.chain(named.map(|(name, value)| (name.as_str(), value.as_str()))));
        self.add(variable("AZURE_STORAGE_CONNECTION_STRING").into_iter().flat_map(connection_string));
        if given.get(AWS_PROFILE).is_none() {
            self.add_profile(variable("AWS_PROFILE"), environment)?;
        }

        let is_in_container = self.values.keys().any(|key| key.starts_with("aws_container_credentials"));
        let may_not_ask =
            variable("AWS_EC2_METADATA_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        if self.service == Service::S3 && may_not_ask && !self.has_identity() && !is_in_container {
            return Err(Error::usage(
                "no AWS credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
            ));
        }
        Ok(())
    }

    fn add_profile(&mut self, name: Option<&str>, environment: &Environment) -> Result<()> {
        if self.service != Service::S3 {
            return Ok(());
        }
        let Profile { values, command } = match Profile::load(name, environment) {
            Ok(profile) => profile,
            // A job that brings its own keys does not fail over a profile that it has no need of.
            Err(_) if self.has_identity() => return Ok(()),
            Err(error) => return Err(error),
        };
        if !self.has_identity() {
            self.command = command;
        }
        self.add(values.iter().map(|(key, value)| (*key, value.as_str())));
        Ok(())
    }

    /// Takes from one source what earlier ones left open. Keys of other services are passed over.
    fn add<'a>(&mut self, source: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let (has_identity, has_endpoint) = (self.has_identity(), self.endpoint().is_some());
        let has_region = self.region().is_some();
        let mut added = BTreeMap::new();
        for (key, value) in source {
            let Some(key) = self.first_name(&key.to_ascii_lowercase()) else { continue };
            let is_endpoint = ENDPOINTS.contains(&key.as_str());
            let is_settled = (has_identity && IDENTITIES.contains(&key.as_str()))
                || (has_endpoint && is_endpoint)
                || (has_region && key.ends_with("_region"));
            if !is_settled {
                // Hadoop takes an endpoint without a scheme.
                let scheme = if is_endpoint && !value.contains("://") { "https://" } else { "" };
                added.insert(key, format!("{scheme}{}", value.trim()));
            }
        }
        added.append(&mut self.values);
        self.values = added;
    }

    fn first_name(&self, key: &str) -> Option<String> {
        fn of<K: FromStr + AsRef<str>>(key: &str) -> Option<String> {
            key.parse::<K>().ok().map(|key| key.as_ref().to_owned())
        }
        match self.service {
            Service::S3 => of::<AmazonS3ConfigKey>(key),
            Service::Gcs => of::<GoogleConfigKey>(key),
            Service::Azure => of::<AzureConfigKey>(key),
        }
    }

    fn has_identity(&self) -> bool {
        self.command.is_some()
            || IDENTITIES.iter().any(|key| self.get(key).is_some_and(|value| value != "false"))
    }

    fn endpoint(&self) -> Option<&str> {
        ENDPOINTS.iter().rev().find_map(|key| self.get(key))
    }

    fn region(&self) -> Option<&str> {
        self.get("aws_region").or(self.get("aws_default_region"))
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub(crate) fn redactor(&self) -> Redactor {
        let is_secret = |key: &str| {
            ["_key", "_token", "_secret", "_key_base64", "_access_key_id"]
                .iter()
                .any(|end| key.ends_with(end))
        };
        Redactor::new(self.values.iter().filter(|(key, _)| is_secret(key)).map(|(_, value)| value.clone()))
    }

    pub(super) fn connect(&self, bucket: &str) -> object_store::Result<Arc<dyn ObjectStore>> {
        Ok(match self.service {
            Service::S3 => Arc::new(self.connect_to_s3(bucket)?),
            Service::Gcs => {
                let builder =
                    self.apply(GoogleCloudStorageBuilder::new(), |to, key, value| to.with_config(key, value));
                Arc::new(builder.with_bucket_name(bucket).with_retry(self.retry()).build()?)
            }
            Service::Azure => {
                let builder =
                    self.apply(MicrosoftAzureBuilder::new(), |to, key, value| to.with_config(key, value));
                Arc::new(builder.with_container_name(bucket).with_retry(self.retry()).build()?)
            }
        })
    }

    pub(crate) fn connect_to_s3(&self, bucket: &str) -> object_store::Result<AmazonS3> {
        let mut builder = self.apply(AmazonS3Builder::new(), |to, key, value| to.with_config(key, value));
        if let Some(command) = &self.command {
            builder = builder.with_credentials(Arc::new(CredentialCommand::new(command.clone())));
        }
        builder.with_bucket_name(bucket).with_retry(self.retry()).build()
    }

    fn apply<B, K: FromStr>(&self, builder: B, set: impl Fn(B, K, String) -> B) -> B {
        // Whoever writes an endpoint with `http://` has allowed it.
        let is_plain = self.endpoint().is_some_and(|endpoint| endpoint.starts_with("http://"));
        // Files are deleted one by one, and not every server has the call for many.
        let defaults = [
            ("timeout", "60s"),
            ("disable_bulk_delete", "true"),
            ("allow_http", if is_plain { "true" } else { "false" }),
        ];
        let all =
            defaults.into_iter().chain(self.values.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        all.fold(builder, |builder, (key, value)| match key.parse() {
            Ok(key) => set(builder, key, value.to_owned()),
            Err(_) => builder,
        })
    }

    pub(crate) fn retry(&self) -> RetryConfig {
        RetryConfig {
            backoff: BackoffConfig { max_backoff: Duration::from_secs(5), ..BackoffConfig::default() },
            max_retries: self.retries,
            retry_timeout: Duration::from_secs(120),
        }
    }
}

fn connection_string(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(';').filter_map(|part| {
        let (name, value) = part.trim().split_once('=')?;
        let key = match name {
            "AccountName" => "azure_storage_account_name",
            "AccountKey" => "azure_storage_account_key",
            "SharedAccessSignature" => "azure_storage_sas_key",
            "BlobEndpoint" => "azure_storage_endpoint",
            "UseDevelopmentStorage" => "azure_storage_use_emulator",
            _ => return None,
        };
        Some((key, value))
    })
}
