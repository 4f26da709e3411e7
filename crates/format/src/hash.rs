//! Hashes that must equal Java's, because they decide where a record is looked for.

/// Java's `String.hashCode`, which runs over UTF-16 code units.
pub fn java_string(text: &str) -> i32 {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    if text.is_ascii() {
        text.bytes().map(u16::from).fold(0, step)
    } else {
        text.encode_utf16().fold(0, step)
    }
}
