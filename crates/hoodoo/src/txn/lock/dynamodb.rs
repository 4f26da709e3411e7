//! An item in DynamoDB, as Java's `DynamoDBBasedLockProvider` has it through Amazon's lock client.
//!
//! No clocks are compared. The holder changes the item's version while it lives, and a contender takes over an
//! item whose version it has seen unchanged for the whole lease that the item states.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use uuid::Uuid;

use super::lease::{Holder, Register};
use super::provider::required;
use super::{Interrupt, Lease};
use crate::ambient::age;
use crate::error::{Context, Error, Result};
use crate::options::{Options, keys};
use crate::storage::cloud::dynamodb::{Answer, DynamoDb};
use crate::txn::Session;
use crate::txn::wait::Patience;

/// Java's default.
const LEASE: Duration = Duration::from_secs(60);

const TABLE_CREATION: Duration = Duration::from_secs(120);

const CONDITION_FAILED: &str = "ConditionalCheckFailedException";
const NO_TABLE: &str = "ResourceNotFoundException";

/// Where a table's lock is.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    service: Arc<DynamoDb>,
    table: String,
    key: String,
}

#[derive(Debug)]
pub(super) struct Contender {
    item: Item,
    owner: String,
    /// Another holder's version, and when it was first seen.
    watched: Option<(String, DateTime<Utc>)>,
}

impl Item {
    pub(super) fn new(options: &Options, key: String) -> Result<Self> {
        let table = required(options, &keys::DYNAMODB_TABLE)?;
        Ok(Self { service: Arc::new(DynamoDb::open(options)?), table, key })
    }

    pub(super) fn acquire(&self, session: &Session, interrupt: Interrupt) -> Result<Lease<Contender>> {
        let contender =
            Contender { item: self.clone(), owner: format!("hoodoo-{}", Uuid::new_v4()), watched: None };
        Lease::acquire(session, contender, LEASE, true, interrupt)
    }

    /// `expected` is the one kind of error that is an answer.
    fn call(&self, action: &str, mut request: Value, expected: &str) -> Result<Option<Value>> {
        request["TableName"] = json!(self.table);
        let answer = self.service.call(action, &request).and_then(|answer| match answer {
            Answer::Done(body) => Ok(Some(body)),
            Answer::Refused { kind, .. } if kind == expected => Ok(None),
            Answer::Refused { kind, message } => Err(Error::failed(format!("{kind}: {message}"))),
        });
        answer.context(|| format!("cannot use {self}"))
    }

    /// The item's attributes, null if there is no item, or `None` if there is no table.
    fn read(&self) -> Result<Option<Value>> {
        let request = json!({ "Key": { "key": { "S": self.key } }, "ConsistentRead": true });
        Ok(self.call("GetItem", request, NO_TABLE)?.map(|body| body["Item"].clone()))
    }

    /// Gives the item as soon as the new table can be read.
    fn create_table(&self, session: &Session) -> Result<Value> {
        let request = json!({
            "KeySchema": [{ "AttributeName": "key", "KeyType": "HASH" }],
            "AttributeDefinitions": [{ "AttributeName": "key", "AttributeType": "S" }],
            "BillingMode": "PAY_PER_REQUEST",
        });
        self.call("CreateTable", request, "ResourceInUseException")?;
        let mut patience = Patience::new(session.clock(), TABLE_CREATION);
        loop {
            match self.read()? {
                Some(item) => return Ok(item),
                None if patience.pause() => {}
                None => return Err(Error::failed(format!("the new table of {self} did not become active"))),
            }
        }
    }
}

impl Contender {
    /// Writes a new version if `condition` holds. Each lets our own item pass, so a repeated request succeeds.
    fn write(&self, condition: &str, mut request: Value) -> Result<bool> {
        request["Item"] = json!({
            "key": { "S": self.item.key },
            "ownerName": { "S": self.owner },
            "leaseDuration": { "S": LEASE.as_millis().to_string() },
            "recordVersionNumber": { "S": Uuid::new_v4().to_string() },
        });
        self.change("PutItem", condition, request)
    }

    fn change(&self, action: &str, condition: &str, mut request: Value) -> Result<bool> {
        request["ConditionExpression"] = json!(condition);
        request["ExpressionAttributeValues"][":us"] = json!({ "S": self.owner });
        Ok(self.item.call(action, request, CONDITION_FAILED)?.is_some())
    }
}

impl Register for Contender {
    fn take(&mut self, session: &Session, _: DateTime<Utc>) -> Result<Option<Holder>> {
        let item = self.item.read()?.map_or_else(|| self.item.create_table(session), Ok)?;
        let outrun =
            |taken: bool| (!taken).then(|| Holder { name: "another writer".to_owned(), watch: LEASE });
        if item.is_null() {
            let names = json!({ "ExpressionAttributeNames": { "#key": "key" } });
            return self.write("attribute_not_exists(#key) OR ownerName = :us", names).map(outrun);
        }
        let text = |name: &str| item[name]["S"].as_str();
        let lease = text("leaseDuration").and_then(|lease| lease.parse().ok()).map(Duration::from_millis);
        let (Some(owner), Some(version), Some(lease)) =
            (text("ownerName"), text("recordVersionNumber"), lease)
        else {
            return Err(Error::failed(format!("{} is not an item of Amazon's lock client", self.item)));
        };
        self.watched.take_if(|(watched, _)| watched != version);
        let (_, since) = self.watched.get_or_insert_with(|| (version.to_owned(), session.clock().now()));
        if text("isReleased").is_none() && owner != self.owner && age(session.clock(), *since) <= lease {
            return Ok(Some(Holder {
                name: owner.to_owned(),
                watch: lease.saturating_add(Duration::from_secs(1)),
            }));
        }
        let values = json!({ "ExpressionAttributeValues": { ":seen": { "S": version } } });
        self.write("recordVersionNumber = :seen OR ownerName = :us", values).map(outrun)
    }

    fn renew(&mut self, _: DateTime<Utc>) -> Result<bool> {
        self.write("ownerName = :us", json!({}))
    }

    fn is_ours(&mut self) -> Result<bool> {
        Ok(self.item.read()?.is_some_and(|item| item["ownerName"]["S"] == self.owner.as_str()))
    }

    fn release(&mut self) -> Result<()> {
        self.change("DeleteItem", "ownerName = :us", json!({ "Key": { "key": { "S": self.item.key } } }))
            .map(drop)
    }
}

impl std::fmt::Display for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the lock {} in the DynamoDB table {}", self.key, self.table)
    }
}

impl std::fmt::Display for Contender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.item.fmt(f)
    }
}
