//! Avro messages, with their schemas in a registry.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use hoodoo::ErrorKind::{Failed, Unsupported, Usage};
use hoodoo::input::Format;
use hoodoo_testkit::json;

use super::kafka::Broker;
use super::*;
use crate::writes::{KEY, vacancy};

const URL: &str = "kafka.schema.registry.url";
const USER: (&str, &str) = ("kafka.basic.auth.user.info", "me:sesame");

/// Serves schema 1 with an id and a name, 2 with a date as well, and 3 in another language. The first answer is
/// that it is busy.
fn registry() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let fields = [
        json!({"name": "id", "type": "long"}),
        json!({"name": "name", "type": "string"}),
        json!({"name": "day", "type": {"type": "int", "logicalType": "date"}}),
    ];
    let schema = move |count| json!({"schema": json!({"type": "record", "name": "r", "fields": fields[..count]}).to_string()});
    std::thread::spawn(move || {
        for (number, stream) in listener.incoming().take(100).enumerate() {
            let mut stream = stream.unwrap();
            let head: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
            let (status, body) = match head[0].split(' ').nth(1).unwrap() {
                _ if number == 0 => (503, json!({})),
                _ if !head.iter().any(|line| line.ends_with("Basic bWU6c2VzYW1l")) => {
                    (401, json!({"error_code": 401}))
                }
                "/schemas/ids/1" => (200, schema(2)),
                "/schemas/ids/2" => (200, schema(3)),
                "/schemas/ids/3" => (200, json!({"schemaType": "PROTOBUF", "schema": ""})),
                path if path.starts_with("/schemas/") => (404, json!({"error_code": 40403})),
                _ => (404, json!({"error_code": 404})),
            };
            write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}").unwrap();
        }
    });
    address
}

/// A record with a small id, a name of one letter, and `rest`.
fn message(schema: u8, id: u8, name: u8, rest: &[u8]) -> Vec<u8> {
    [&[0, 0, 0, 0, schema, 2 * id, 2, name], rest].concat()
}

#[test]
fn messages_of_several_schemas_keep_their_order_and_bad_ones_are_set_aside() {
    let (Broker { topic, .. }, table) = (&Broker::new(1), vacancy());
    topic.send([
        message(1, 1, b'a', &[]),
        message(2, 1, b'b', &[2]),
        message(2, 2, b'c', &[4]),
        message(2, 9, b'x', &[]),
        message(2, 3, b'd', &[6]),
        message(1, 2, b'e', &[]),
        message(1, 9, b'x', &[0]),
        message(1, 9, 0xFF, &[]),
        message(7, 9, b'x', &[]),
        b"{\"id\":9}".to_vec(),
        Vec::new(),
    ]);
    let mut request = until_idle();
    request.input.rejects = Some(table.file("rejects.jsonl"));
    let url = format!("http://me:sesame@{}", registry());
    let report = try_ingest(&table, topic.source(), &[KEY, SET_ASIDE, (URL, &url)], &request).unwrap();
    assert_eq!(table.rows(), ["1|b|1970-01-02", "2|e|null", "3|d|1970-01-04"]);
    assert_eq!((report.commits, report.rejected, report.skipped), (1, 5, 1));
    let rejects = std::fs::read_to_string(table.file("rejects.jsonl")).unwrap();
    let first: serde_json::Value = serde_json::from_str(rejects.lines().next().unwrap()).unwrap();
    assert_eq!((&first["offset"], &first["record"]), (&json!(3), &json!("0000000002120278")));
}

#[test]
fn a_registry_that_cannot_serve_is_no_reason_to_set_messages_aside() {
    let (Broker { topic, .. }, table, address) = (&Broker::new(1), vacancy(), registry());
    topic.send([message(3, 1, b'a', &[])]);
    let attempt = |settings: &[(&str, &str)]| {
        try_ingest(&table, topic.source(), &[&[SET_ASIDE], settings].concat(), &until_idle())
    };
    let refused = attempt(&[(URL, &format!("http://me:wrong-word@{address}"))]);
    assert!(!format!("{refused:?}").contains("wrong-word"));
    assert_says(refused, Failed, "401");
    assert_says(attempt(&[(URL, &format!("http://{address}/elsewhere")), USER]), Failed, "404");
    assert_says(attempt(&[(URL, &format!("http://{address}/")), USER]), Unsupported, "PROTOBUF");

    assert_says(try_ingest(&table, topic.source(), &[], &until_idle()), Failed, "may be Avro");
    let mut avro = until_idle();
    avro.input.format = Some(Format::Avro);
    assert_says(try_ingest(&table, topic.source(), &[], &avro), Usage, URL);
}
