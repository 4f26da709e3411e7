//! Signed calls to DynamoDB, with object_store's credentials and HTTP client.

use std::time::{Duration, Instant};

use object_store::ClientOptions;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, ReqwestConnector};
use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::runtime::{self, PerProcess};
use super::{Settings, environment};
use crate::error::{Error, Result};
use crate::options::{Options, keys};

const TIMEOUT: Duration = Duration::from_secs(10);

const THROTTLED: [&str; 3] =
    ["ProvisionedThroughputExceededException", "RequestLimitExceeded", "ThrottlingException"];

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) enum Answer {
    Done(Value),
    Refused { kind: String, message: String },
}

pub(crate) struct DynamoDb {
    settings: Settings,
    region: String,
    endpoint: String,
    client: PerProcess<(HttpClient, AwsCredentialProvider)>,
}

impl std::fmt::Debug for DynamoDb {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "DynamoDB in {}", self.region)
    }
}

impl DynamoDb {
    pub(crate) fn open(options: &Options) -> Result<Self> {
        let environment = environment();
        // Exactly Java's rule: a lock in another region would be another lock.
        let region = options.given(&keys::DYNAMODB_REGION).or_else(|| environment.get("AWS_REGION").cloned());
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        let country = if region.starts_with("cn-") { ".cn" } else { "" };
        let host = options.given(&keys::DYNAMODB_ENDPOINT);
        let host = host.unwrap_or_else(|| format!("dynamodb.{region}.amazonaws.com{country}"));
        let endpoint = if host.contains("://") { host } else { format!("https://{host}") };
        let settings = Settings::for_dynamodb(options, &environment)?;
        Ok(Self { settings, region, endpoint, client: PerProcess::new() })
    }

    /// It may be sent more than once.
    pub(crate) fn call(&self, action: &str, request: &Value) -> Result<Answer> {
        let (runtime, redactor, retry) =
            (runtime::handle()?, self.settings.redactor(), self.settings.retry());
        let client = self.client.get(|| self.connect().map_err(|error| redactor.error(error)))?;
        let (started, mut pause, mut retries) = (Instant::now(), retry.backoff.init_backoff, 0);
        loop {
            let credential =
                runtime::wait(&runtime, client.1.get_credential()).map_err(|error| redactor.error(error))?;
            let signer = AwsAuthorizer::new(&credential, "dynamodb", &self.region);
            let signed = self.signed(&signer, action, request).map_err(|error| redactor.error(&*error))?;
            let failure = match runtime::wait(&runtime, send(&client.0, signed)) {
                Ok((status, body)) if status.is_success() => return Ok(Answer::Done(body)),
                Ok((status, body)) => {
                    let kind = body["__type"].as_str().and_then(|kind| kind.rsplit('#').next());
                    let kind = kind.unwrap_or(status.as_str()).to_owned();
                    // Later lines repeat the request, with its session token.
                    let message = body["message"].as_str().or(body["Message"].as_str()).unwrap_or_default();
                    let message = redactor.text(message.lines().next().unwrap_or_default());
                    if !status.is_server_error() && !THROTTLED.contains(&kind.as_str()) {
                        return Ok(Answer::Refused { kind, message });
                    }
                    Error::failed(format!("{kind}: {message}"))
                }
                Err(error) => redactor.error(&*error),
            };
            if retries == retry.max_retries || started.elapsed() > retry.retry_timeout {
                return Err(failure);
            }
            std::thread::sleep(pause);
            (pause, retries) = ((pause * 2).min(retry.backoff.max_backoff), retries + 1);
        }
    }

    fn connect(&self) -> object_store::Result<(HttpClient, AwsCredentialProvider)> {
        // object_store gives out its chain of credentials only as part of a bucket's client.
        let credentials = self.settings.connect_to_s3("unused")?.credentials().clone();
        let options =
            ClientOptions::new().with_timeout(TIMEOUT).with_allow_http(self.endpoint.starts_with("http://"));
        Ok((ReqwestConnector::default().connect(&options)?, credentials))
    }

    fn signed(&self, signer: &AwsAuthorizer, action: &str, body: &Value) -> Result<HttpRequest, Failure> {
        let mut request = HttpRequest::new(body.to_string().into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.endpoint.parse()?;
        request.headers_mut().insert("content-type", "application/x-amz-json-1.0".parse()?);
        request.headers_mut().insert("x-amz-target", format!("DynamoDB_20120810.{action}").parse()?);
        signer.try_authorize(&mut request, None)?;
        Ok(request)
    }
}

async fn send(client: &HttpClient, request: HttpRequest) -> Result<(StatusCode, Value), Failure> {
    let response = client.execute(request).await?;
    let status = response.status();
    let body = serde_json::from_slice(&response.into_body().bytes().await?);
    Ok((status, if status.is_success() { body? } else { body.unwrap_or_default() }))
}
