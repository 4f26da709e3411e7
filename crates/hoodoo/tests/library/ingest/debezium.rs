//! Debezium's change events.

use hoodoo::ErrorKind::{Failed, Usage};
use hoodoo_testkit::json;
use serde_json::Value;

use super::*;
use crate::writes::{BY_CITY, BY_TS, KEY, assert_sound, every_kind, vacancy};

const LOCAL: (&str, &str) = ("index.global.enabled", "false");

fn apply(table: &TestTable, events: &[Value], settings: &[(&str, &str)]) -> Result<Report> {
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    try_ingest(table, pipe(lines), settings, &Request { debezium: true, ..Request::default() })
}

fn event(op: &str, before: Value, after: Value) -> Value {
    json!({"before": before, "after": after, "source": {"lsn": 1}, "op": op, "ts_ms": 1})
}

fn row(id: u64, city: &str, ts: u64) -> Value {
    json!({"id": id, "city": city, "ts": ts})
}

#[test]
fn changes_apply_in_order_within_a_batch_and_across_batches() {
    let only_key = |id| json!({"id": id, "city": null, "ts": null});
    let first = Vec::from_iter((1..=4).map(|id| event("r", Value::Null, row(id, "oslo", 5))));
    let second = [
        event("d", only_key(1), Value::Null),
        Value::Null,
        event("u", Value::Null, row(2, "rome", 6)),
        event("d", only_key(3), Value::Null),
        json!({"schema": null, "payload": event("c", Value::Null, row(3, "oslo", 7))}),
        event("c", Value::Null, row(5, "oslo", 5)),
        event("d", only_key(5), Value::Null),
        event("d", only_key(6), Value::Null),
    ];
    let indexes = [("index.type", "FLINK_STATE"), ("index.type", "RECORD_INDEX"), BY_TS];
    for (kind, index) in every_kind().zip(indexes.into_iter().cycle()) {
        let table = vacancy();
        apply(&table, &first, &[&[KEY, BY_CITY, index, ("metadata.enabled", "true")], &kind[..]].concat())
            .unwrap();
        assert_eq!(apply(&table, &second, &[]).unwrap().skipped, 1);
        assert_eq!(table.rows(), ["2|rome|6", "3|oslo|7", "4|oslo|5"], "{kind:?}");
        apply(&table, &[event("d", json!({"id": 4}), Value::Null)], &[]).unwrap();
        assert_eq!(ids(&table), [2, 3], "{kind:?}");
        assert_sound(&table);
    }
}

#[test]
fn without_a_global_index_the_old_row_must_say_where_it_is() {
    for index in [LOCAL, ("index.type", "BUCKET")] {
        let table = vacancy();
        let created =
            [event("c", Value::Null, row(1, "oslo", 1)), event("c", Value::Null, row(2, "oslo", 1))];
        apply(&table, &created, &[KEY, BY_CITY, index]).unwrap();
        for vague in [event("u", Value::Null, row(1, "rome", 2)), event("d", json!({"id": 1}), Value::Null)] {
            assert_says(apply(&table, &[vague], &[]), Failed, "REPLICA IDENTITY FULL");
        }
        let changes =
            [event("u", row(1, "oslo", 1), row(1, "rome", 2)), event("d", row(2, "oslo", 1), Value::Null)];
        apply(&table, &changes, &[]).unwrap();
        assert_eq!(table.rows(), ["1|rome|2"]);
    }
}

#[test]
fn the_schema_in_an_event_gives_types_and_decodes_values() {
    let decimal = json!({"scale": "2", "connect.decimal.precision": "9"});
    let mut fields = vec![
        json!({"field": "id", "type": "int32"}),
        json!({"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": decimal}),
        json!({"field": "any", "type": "struct", "name": "io.debezium.data.VariableScaleDecimal"}),
        json!({"field": "day", "type": "int32", "name": "io.debezium.time.Date"}),
        json!({"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"}),
        json!({"field": "blob", "type": "bytes"}),
        json!({"field": "weight", "type": "double"}),
    ];
    let wrapped = |fields: &[Value], after| {
        let schema =
            json!({"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]});
        json!({"schema": schema, "payload": event("c", Value::Null, after)})
    };
    let after = json!({"id": 1, "price": "+w==", "any": {"scale": 3, "value": "MDk="}, "day": -1, "at": -1, "blob": "AP8=", "weight": 2});
    let table = vacancy();
    apply(&table, &[wrapped(&fields, after)], &[KEY]).unwrap();
    assert_eq!(table.rows(), ["1|-0.05|12.345|1969-12-31|1969-12-31T23:59:59.999999|00ff|2.0"]);

    fields.push(json!({"field": "code", "type": "string"}));
    apply(&table, &[wrapped(&fields, json!({"id": 2, "code": "2024-01-31"}))], &[]).unwrap();
    let expected = "id Int64, price Decimal128(9, 2), any Utf8, day Date32, at Timestamp(µs), blob Binary, weight Float64, code Utf8";
    assert_eq!(types(&table).join(", "), expected);
    assert_says(
        apply(&table, &[wrapped(&fields, json!({"id": 3, "price": "?"}))], &[]),
        Failed,
        "line 1, column price",
    );
}

#[test]
fn what_would_leave_the_table_wrong_is_refused() {
    let table = vacancy();
    let created = [event("c", Value::Null, row(1, "oslo", 1))];
    assert_says(apply(&table, &created, &[]), Usage, "--key");
    apply(&table, &created, &[KEY]).unwrap();
    for (bad, words) in [
        (
            event("u", Value::Null, row(1, "__debezium_unavailable_value", 2)),
            "column city: the event leaves this value out",
        ),
        (event("t", Value::Null, Value::Null), "truncated"),
        (event("d", Value::Null, Value::Null), "lacks the old row"),
        (row(1, "rome", 2), "not one of Debezium's"),
    ] {
        assert_says(apply(&table, &[bad], &[]), Failed, words);
    }
    assert_eq!(table.rows(), ["1|oslo|1"]);
}
