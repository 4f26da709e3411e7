//! AWS profiles, which object_store does not read.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use ini::{Ini, ParseOption};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde::Deserialize;
use tokio::sync::Mutex;

use super::settings::Environment;
use crate::error::{Error, Result};

const KEYS: [(&str, &str); 8] = [
    ("aws_access_key_id", "aws_access_key_id"),
    ("aws_secret_access_key", "aws_secret_access_key"),
    ("aws_session_token", "aws_session_token"),
    ("region", "aws_region"),
    ("endpoint_url", "aws_endpoint"),
    ("web_identity_token_file", "aws_web_identity_token_file"),
    ("role_arn", "aws_role_arn"),
    ("role_session_name", "aws_role_session_name"),
];

/// Credentials are fetched again this long before they expire.
const RENEWAL_MARGIN: TimeDelta = TimeDelta::minutes(2);

pub(super) struct Profile {
    /// By object_store's keys.
    pub values: Vec<(&'static str, String)>,
    /// The program that prints the profile's credentials, with its arguments.
    pub command: Option<Vec<String>>,
}

impl Profile {
    /// A profile that is named must exist. The default one need not.
    pub(super) fn load(named: Option<&str>, environment: &Environment) -> Result<Self> {
        let name = named.unwrap_or("default");
        let config = read(environment, "AWS_CONFIG_FILE", "config")?;
        let credentials = read(environment, "AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        let sections = [
            config.section(Some(name)).filter(|_| name == "default"),
            config.section(Some(format!("profile {name}"))),
            credentials.section(Some(name)),
        ];
        if named.is_some_and(|name| name != "default") && sections.iter().all(Option::is_none) {
            return Err(Error::usage(format!(
                "the AWS profile {name} is in neither the config nor the credentials file"
            )));
        }
        let entries: BTreeMap<_, _> = (sections.into_iter().flatten().flat_map(|section| section.iter()))
            .map(|(key, value)| (key.to_ascii_lowercase(), value))
            .collect();

        let has = |key: &str| entries.contains_key(key);
        let assumes_role = has("role_arn") && !has("web_identity_token_file");
        let command = if assumes_role || has("sso_session") || has("sso_start_url") || has("login_session") {
            // These need sign-in state, and perhaps a second factor, that only AWS's own tool keeps.
            Some(vec!["aws", "configure", "export-credentials", "--format", "process", "--profile", name])
        } else {
            let line = entries.get("credential_process").filter(|_| !has("aws_access_key_id"));
            line.map(|line| vec!["sh", "-c", *line])
        };
        let values =
            KEYS.iter().filter_map(|(theirs, ours)| Some((*ours, (*entries.get(*theirs)?).to_owned())));
        let command = command.map(|words| words.into_iter().map(str::to_owned).collect());
        Ok(Self { values: values.collect(), command })
    }
}

fn read(environment: &Environment, variable: &str, name: &str) -> Result<Ini> {
    let at_home = || Some(format!("{}/.aws/{name}", environment.get("HOME")?));
    let Some(path) = environment.get(variable).cloned().or_else(at_home) else { return Ok(Ini::new()) };
    let text = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Ini::new()),
        read => read.map_err(|cause| Error::usage(format!("cannot read {path}: {cause}")))?,
    };
    let literal = ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
    // The parser's own message could quote a secret.
    Ini::load_from_str_opt(text.trim_start_matches('\u{feff}'), literal)
        .map_err(|error| Error::usage(format!("{path} is malformed at line {}", error.line)))
}

/// Runs a program for credentials, and again when they are about to expire.
pub(super) struct CredentialCommand {
    words: Vec<String>,
    last: Mutex<Option<Issued>>,
}

struct Issued {
    credential: Arc<AwsCredential>,
    expiry: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

impl std::fmt::Debug for CredentialCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("CredentialCommand")
    }
}

impl CredentialCommand {
    pub(super) fn new(words: Vec<String>) -> Self {
        Self { words, last: Mutex::new(None) }
    }

    /// Neither the command line nor its output goes into an error.
    fn run(words: &[String]) -> Result<Issued, String> {
        let (program, arguments) = words.split_first().ok_or("it is empty")?;
        let output =
            Command::new(program).args(arguments).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
        let output = output.map_err(|cause| format!("cannot run {program}: {cause}"))?;
        if !output.status.success() {
            return Err(format!("it ended with {}", output.status));
        }
        let Printed {
            access_key_id: key_id,
            secret_access_key: secret_key,
            session_token: token,
            expiration,
        } = serde_json::from_slice(&output.stdout).map_err(|_| "it did not print credentials as JSON")?;
        let expiry =
            expiration.map(|time| time.parse()).transpose().map_err(|_| "its Expiration is not a time")?;
        Ok(Issued { credential: Arc::new(AwsCredential { key_id, secret_key, token }), expiry })
    }
}

#[async_trait::async_trait]
impl CredentialProvider for CredentialCommand {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        let lasts =
            |issued: &&Issued| issued.expiry.is_none_or(|expiry| Utc::now() + RENEWAL_MARGIN < expiry);
        if let Some(issued) = last.as_ref().filter(lasts) {
            return Ok(Arc::clone(&issued.credential));
        }
        let words = self.words.clone();
        let issued = tokio::task::spawn_blocking(move || Self::run(&words)).await?.map_err(|reason| {
            let source = format!("the command for the AWS profile's credentials failed: {reason}").into();
            object_store::Error::Generic { store: "S3", source }
        })?;
        Ok(Arc::clone(&last.insert(issued).credential))
    }
}
