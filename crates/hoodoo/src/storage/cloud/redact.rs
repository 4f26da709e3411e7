//! Makes a client's errors fit to show.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::error::Error;

/// A shorter value is no secret, and replacing it would garble the message.
const SHORTEST_SECRET: usize = 6;

/// The user and password of a URL, and its query, where Azure puts signatures.
static URL_SECRETS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(https?://)(?:[^\s/]*@)?([^\s?]*)(?:\?\S*)?").ok());

/// Knows the secrets that were configured. It has no `Debug`.
#[derive(Clone)]
pub(crate) struct Redactor(Arc<[String]>);

impl Redactor {
    pub(super) fn new(secrets: impl Iterator<Item = String>) -> Self {
        Self(secrets.filter(|secret| secret.len() >= SHORTEST_SECRET).collect())
    }

    pub(crate) fn error(&self, error: impl std::error::Error) -> Error {
        let mut text = error.to_string();
        // "Connection refused" and "invalid certificate" lie at the bottom of the chain.
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        if let Some(cause) = causes.last().map(ToString::to_string).filter(|cause| !text.contains(cause)) {
            text = format!("{text}: {cause}");
        }
        Error::failed(self.text(&text))
    }

    pub(crate) fn text(&self, text: &str) -> String {
        let mut text = without_document(text);
        if let Some(pattern) = &*URL_SECRETS {
            text = pattern.replace_all(&text, "$1$2").into_owned();
        }
        self.0.iter().fold(text, |text, secret| text.replace(secret, "[secret]"))
    }
}

/// An error document may repeat the request, with a session token that was never configured.
fn without_document(text: &str) -> String {
    let Some(start) = text.find("<?xml").or_else(|| text.find("<Error")) else { return text.to_owned() };
    let element = |name: &str| {
        let content = text[start..].split_once(&format!("<{name}>"))?.1;
        content.split(['<', '\n']).next()
    };
    let said: Vec<_> = ["Code", "Message"].into_iter().filter_map(element).collect();
    format!("{}{}", text[..start].trim_end_matches('\u{feff}'), said.join(": "))
}
