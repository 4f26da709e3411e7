//! A stream's saved position.

use hoodoo::stream::Position;

use super::Target;

pub fn targets() -> Vec<Target> {
    let inside_a_commit = r#"{"version":1,"table":"t",
        "issued":{"instant":"3","offset":"4","up_to":"2","except":["1"],"recent":["3"]},
        "reading":{"commit":"5","changes":false,"part":"rows","partition":"p","file_id":"f","files":"00",
        "is_inside_partition":true,"is_recovered":false,"file_offset":1,"record_offset":2,"splits_held_back":3}}"#;
    vec![("checkpoint", checkpoint, vec![inside_a_commit.into()])]
}

pub fn checkpoint(input: &[u8]) -> Option<()> {
    let position = Position::from_json(str::from_utf8(input).ok()?).ok()?;
    assert_eq!(Position::from_json(&position.to_json()).ok(), Some(position));
    Some(())
}
