use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int32Array, Int64Array, RecordBatch, StringArray, StructArray, TimestampMillisecondArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field};

use super::{Extent, Filter, Key, Keys};
use crate::ErrorKind;

fn rows() -> RecordBatch {
    let inner: ArrayRef = Arc::new(Int32Array::from(vec![1, 2, 3, 4, 5]));
    let record = StructArray::new(
        vec![Field::new("n", DataType::Int32, true)].into(),
        vec![inner],
        Some(NullBuffer::from(vec![true, false, true, true, true])),
    );
    let cents = Decimal128Array::from(vec![Some(-1), Some(10), Some(12), Some(99_999), None]);
    let day = 86_400_000;
    let columns: [(&str, ArrayRef); 10] = [
        ("i", Arc::new(Int64Array::from(vec![Some(i64::MIN), Some(-2), Some(3), Some(i64::MAX), None]))),
        (
            "x",
            Arc::new(Float64Array::from(vec![
                Some(-0.0),
                Some(0.1),
                Some(f64::INFINITY),
                Some(-f64::NAN),
                None,
            ])),
        ),
        ("f", Arc::new(Float32Array::from(vec![Some(0.1), Some(0.5), Some(-1.0), None, None]))),
        ("price", Arc::new(cents.with_precision_and_scale(5, 2).unwrap())),
        ("s", Arc::new(StringArray::from(vec![Some(""), Some("O'Neil"), Some("a%b"), Some("äb"), None]))),
        ("b", Arc::new(BinaryArray::from(vec![Some(&[0u8][..]), Some(&[0xff]), Some(&[]), None, None]))),
        ("d", Arc::new(Date32Array::from(vec![Some(-1), Some(0), Some(1), Some(2_932_896), None]))),
        (
            "t",
            Arc::new(
                TimestampMillisecondArray::from(vec![Some(-1), Some(0), Some(day + 1), Some(2 * day), None])
                    .with_timezone("UTC"),
            ),
        ),
        ("ok", Arc::new(BooleanArray::from(vec![Some(true), Some(false), None, None, Some(true)]))),
        ("r", Arc::new(record)),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

const CASES: &[(&str, &[usize])] = &[
    ("i < 3", &[0, 1]),
    ("3 >= I", &[0, 1, 2]),
    ("i <> 3", &[0, 1, 3]),
    ("NOT (i = 3)", &[0, 1, 3]),
    ("i > 2.5 AND i < 3.5", &[2]),
    ("i <= -2.5", &[0]),
    ("i = 2.5", &[]),
    ("i != 2.5", &[0, 1, 2, 3]),
    ("i = 9223372036854775807", &[3]),
    ("i > 9223372036854775806 OR i = -9223372036854775808", &[0, 3]),
    ("i < 1e400 AND i > -1e400", &[0, 1, 2, 3]),
    ("i > 1e-400", &[2, 3]),
    ("i IN (3, -2, 3, 7.5, '4')", &[1, 2]),
    ("i NOT IN (3, 4)", &[0, 1, 3]),
    ("i IN (3, NULL)", &[2]),
    ("i NOT IN (3, NULL)", &[]),
    ("i = NULL OR NOT (i = NULL)", &[]),
    ("i <=> NULL", &[4]),
    ("i IS DISTINCT FROM 3", &[0, 1, 3, 4]),
    ("i NOT BETWEEN -2 AND 3", &[0, 3]),
    ("(i > 0) IS NOT TRUE", &[0, 1, 4]),
    ("NOT (i > 0 AND ok)", &[0, 1]),
    ("i > 0 OR ok", &[0, 2, 3, 4]),
    ("NOT ok", &[1]),
    ("ok = false", &[1]),
    ("x = 0", &[0]),
    ("x < 0", &[]),
    ("x > 1e308", &[2, 3]),
    ("x = 'NaN'", &[3]),
    ("x > CAST('Infinity' AS DOUBLE)", &[3]),
    ("x = x", &[0, 1, 2, 3]),
    ("isnan(x)", &[3]),
    ("NOT isnan(x)", &[0, 1, 2, 4]),
    ("f = 0.1", &[]),
    ("f = CAST(0.1 AS FLOAT) OR f = 0.5", &[0, 1]),
    ("price = 0.1", &[1]),
    ("price > 0.115", &[2, 3]),
    ("price >= -0.005", &[1, 2, 3]),
    ("price < 1000", &[0, 1, 2, 3]),
    ("price * 3 = 0.3", &[1]),
    ("price + 0.2 = 0.3", &[1]),
    ("price < i", &[2, 3]),
    ("r.n / 2 = 1.5", &[2]),
    ("r.n % 2 = 0", &[3]),
    ("r.n % 0 IS NULL AND 1 / x IS NULL", &[0, 4]),
    ("-r.n < -4", &[4]),
    ("r.n IS NULL", &[1]),
    ("r IS NOT NULL AND r.n < 3", &[0]),
    ("s = 'O''Neil'", &[1]),
    ("\"s\" = '' OR `s` > 'z'", &[0, 3]),
    ("s LIKE 'a\\%_'", &[2]),
    ("s LIKE 'ä%'", &[3]),
    ("s NOT LIKE '%b'", &[0, 1]),
    ("s ILIKE 'o%'", &[1]),
    ("upper(s) = 'ÄB' AND length(s) = 2", &[3]),
    ("b > X'7f'", &[1]),
    ("d = '1970-01-01'", &[1]),
    ("d >= DATE '9999-12-31'", &[3]),
    ("d < TIMESTAMP '1970-01-01 00:00:01'", &[0, 1]),
    ("year(d) = 1969", &[0]),
    ("t < '1970-01-01'", &[0]),
    ("t > '1970-01-02 00:00:00.0005'", &[2, 3]),
    ("t = '1970-01-01T02:00:00+02:00'", &[1]),
    ("t >= '1970-01-02 00:01'", &[3]),
    ("t > d", &[0, 2]),
    ("CAST(t AS DATE) = '1970-01-02'", &[2]),
    ("1 = 1", &[0, 1, 2, 3, 4]),
    ("false", &[]),
];

fn bound(sql: &str) -> (Filter, Vec<ArrayRef>) {
    let rows = rows();
    let filter =
        Filter::parse(sql, rows.schema_ref().fields()).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let columns = filter.columns().iter().map(|column| column.values(rows.column(column.path[0])).unwrap());
    let columns = columns.collect();
    (filter, columns)
}

#[test]
fn conditions_pass_the_rows_that_sql_says() {
    for (sql, expected) in CASES {
        let (filter, columns) = bound(sql);
        assert_eq!(
            filter.matches(&columns, 5).unwrap().set_indices().collect::<Vec<_>>(),
            *expected,
            "{sql}"
        );
    }
}

#[test]
fn statistics_never_rule_out_a_row_that_passes() {
    let mut ruled_out = 0;
    for (sql, expected) in CASES {
        let (filter, columns) = bound(sql);
        for subset in 1..32 {
            let rows = || (0..5).filter(move |row| subset >> row & 1 == 1);
            let extent = |values: &ArrayRef| {
                let Ok(keys) = Keys::of(values) else { return Extent::UNKNOWN };
                rows().map(|row| Extent::of_rows(values, &keys, row..row + 1)).reduce(Extent::plus).unwrap()
            };
            if !filter.may_match(&columns.iter().map(extent).collect::<Vec<_>>()) {
                assert!(!rows().any(|row| expected.contains(&row)), "{sql} in rows {subset:b}");
                ruled_out += 1;
            }
        }
    }
    assert!(ruled_out > 300, "only {ruled_out}");
}

#[test]
fn points_are_the_values_that_a_column_must_have() {
    let points = |sql| bound(sql).0.points("i");
    assert_eq!(points("i IN (2, 1) AND x > 0"), Some(vec![Key::number(1), Key::number(2)]));
    assert_eq!(points("i = 1 OR (i = 5 AND ok)"), Some(vec![Key::number(1), Key::number(5)]));
    assert_eq!(points("i = 1 OR ok"), None);
    assert_eq!(points("i <> 1"), None);
    assert_eq!(points("i >= 1"), None);
}

#[test]
fn what_cannot_be_applied_is_refused_by_name() {
    let (long, deep) = ("i = 1 OR ".repeat(3000) + "ok", "(".repeat(200) + "ok" + &")".repeat(200));
    let sum = "i + ".repeat(2000) + "1 = 0";
    for (sql, cause) in [
        ("", "Expected"),
        ("i = 1; DROP TABLE t", "should end before ;"),
        ("i = 1 2", "should end before 2"),
        ("prise > 1", "the nearest is price"),
        ("s = \"abc\"", "single quotes"),
        ("s = 1", "s is of type Utf8"),
        ("d = '2027-02-30'", "'2027-02-30'"),
        ("i = 'one'", "'one'"),
        ("r = r", "cannot be compared"),
        ("s + 1 = 2", "needs numbers"),
        ("i", "is not a condition"),
        ("i LIKE '1%'", "needs text"),
        ("sqrt(x) > 1", "sqrt(x) is not supported"),
        ("i IN (SELECT 1)", "not supported"),
        (&long, "list values with IN"),
        (&deep, "recursion"),
        (&sum, "nested"),
    ] {
        let error = Filter::parse(sql, rows().schema_ref().fields()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage);
        assert!(error.to_string().contains(cause), "{cause}: {error}");
    }
}

#[test]
fn long_lists_and_chains_are_taken() {
    let list: Vec<_> = (-10_000..10_000).map(|number: i32| number.to_string()).collect();
    for sql in [format!("i IN ({})", list.join(", ")), "i = 3 OR ".repeat(1000) + "i = -2"] {
        let (filter, columns) = bound(&sql);
        assert_eq!(filter.matches(&columns, 5).unwrap().set_indices().collect::<Vec<_>>(), [1, 2]);
    }
}
