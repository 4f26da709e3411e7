//! A schema registry with Confluent's interface.

use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use reqwest::{Certificate, Client, StatusCode, redirect};
use serde::Deserialize;
use tokio::runtime::Handle;
use url::Url;

use crate::ambient::{Clock, System};
use crate::error::{Context, Error, Result};
use crate::options::{Options, keys};
use crate::storage::runtime;

/// Its settings among the `kafka.*` options, under the names that Confluent's clients have for them.
const URL: &str = "schema.registry.url";
const USER_INFO: [&str; 2] = ["schema.registry.basic.auth.user.info", "basic.auth.user.info"];
const TOKEN: [&str; 2] = ["schema.registry.bearer.auth.token", "bearer.auth.token"];
const AUTHORITIES: &str = "schema.registry.ssl.ca.location";
const IGNORED: [&str; 2] = ["basic.auth.credentials.source", "bearer.auth.credentials.source"];

/// The `error_code` with which a registry says that it has no such schema. Any server can say 404.
const SCHEMA_NOT_FOUND: u32 = 40403;
const MOST_BYTES: usize = 16 << 20;
const PAUSE: Duration = Duration::from_millis(250);

pub(in crate::ingest) fn is_setting(name: &str) -> bool {
    [URL, AUTHORITIES].iter().chain(&USER_INFO).chain(&TOKEN).chain(&IGNORED).any(|known| *known == name)
}

pub(super) struct Registry {
    /// Without a user or a password.
    url: Url,
    user: Option<(String, String)>,
    token: Option<String>,
    patience: Duration,
    client: Client,
    runtime: Handle,
}

#[derive(Deserialize)]
struct Answer {
    schema: Option<String>,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<serde::de::IgnoredAny>>,
    error_code: Option<u32>,
}

impl Registry {
    /// `None` if the options name none.
    pub(super) fn open(options: &Options) -> Result<Option<Self>> {
        let setting = |names: &[&str]| names.iter().find_map(|name| options.kafka().get(*name));
        let Some(text) = setting(&[URL]) else { return Ok(None) };
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
        let mut url =
            url.ok_or_else(|| Error::usage(format!("kafka.{URL} must be one http or https URL")))?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = url.password().map(|password| (decoded(url.username()), decoded(password)));
        let user = setting(&USER_INFO).map(|info| {
            let pair = info.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()));
            pair.ok_or_else(|| Error::usage(format!("kafka.{} must be USER:PASSWORD", USER_INFO[1])))
        });
        let _ = (url.set_password(None), url.set_username(""));

        // First, because this also chooses the provider of TLS.
        let runtime = runtime::handle()?;
        let patience = options.get(&keys::INGEST_SOURCE_WAIT);
        let mut client = Client::builder().timeout(patience.max(PAUSE)).redirect(redirect::Policy::none());
        if let Some(path) = setting(&[AUTHORITIES]) {
            let pem = std::fs::read(path).map_err(Error::usage).context(|| format!("kafka.{AUTHORITIES}"))?;
            client = client.tls_certs_only(Certificate::from_pem_bundle(&pem).map_err(Error::usage)?);
        }
        Ok(Some(Self {
            url,
            user: user.transpose()?.or(in_url),
            token: setting(&TOKEN).cloned(),
            patience,
            client: client.build().map_err(described)?,
            runtime,
        }))
    }

    /// The Avro schema `id`, or `None` if the registry has no such id.
    pub(super) fn schema(&self, id: u32) -> Result<Option<String>> {
        let read = || {
            let (status, body) = self.get_patiently(id)?;
            match serde_json::from_slice::<Answer>(&body).ok() {
                Some(Answer { error_code: Some(SCHEMA_NOT_FOUND), .. }) => Ok(None),
                _ if !status.is_success() => Err(Error::failed(format!("it answered {status}"))),
                Some(Answer { kind: Some(kind), .. }) if kind != "AVRO" => {
                    Err(Error::unsupported(format!("it is a {kind:?} schema, and only Avro is read")))
                }
                Some(Answer { references: Some(references), .. }) if !references.is_empty() => {
                    Err(Error::unsupported("it refers to other schemas, which is not supported"))
                }
                Some(Answer { schema: Some(schema), .. }) => Ok(Some(schema)),
                _ => Err(Error::failed("its answer holds no schema")),
            }
        };
        read().context(|| format!("cannot get schema {id} from the registry at {}", self.url))
    }

    fn get_patiently(&self, id: u32) -> Result<(StatusCode, Vec<u8>)> {
        let started = Instant::now();
        loop {
            let answer = runtime::wait(&self.runtime, self.get(id));
            let is_busy =
                |status: &StatusCode| status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS;
            let is_final = match &answer {
                Ok((status, _)) => !is_busy(status),
                // The client keeps the kind of a TLS error to itself.
                Err(error) => error.to_string().contains("certificate"),
            };
            if is_final || started.elapsed() >= self.patience {
                return answer;
            }
            System.sleep(PAUSE);
        }
    }

    async fn get(&self, id: u32) -> Result<(StatusCode, Vec<u8>)> {
        let request =
            self.client.get(format!("{}/schemas/ids/{id}", self.url.as_str().trim_end_matches('/')));
        let request = match (&self.user, &self.token) {
            (Some((user, password)), _) => request.basic_auth(user, Some(password)),
            (None, Some(token)) => request.bearer_auth(token),
            (None, None) => request,
        };
        let (mut response, mut body) = (request.send().await.map_err(described)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(described)? {
            body.extend_from_slice(&chunk);
            if body.len() > MOST_BYTES {
                return Err(Error::failed(format!("its answer is longer than {} MiB", MOST_BYTES >> 20)));
            }
        }
        Ok((response.status(), body))
    }
}

/// Only the innermost cause of such an error says what happened.
fn described(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    Error::failed(causes.last().map(ToString::to_string).unwrap_or_default())
}
