//! How the input's names meet the table's.

use std::borrow::Cow;
use std::sync::LazyLock;

use arrow::datatypes::Fields;
use regex::Regex;

/// The name that an input column gets in a table: each character that Avro forbids becomes `_`.
pub fn column_name(spelled: &str) -> Cow<'_, str> {
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let spelled = spelled.trim();
    let needs_prefix = spelled.chars().next().is_none_or(|first| first.is_ascii_digit());
    if !needs_prefix && is_plain(spelled) {
        return Cow::Borrowed(spelled);
    }
    static FORBIDDEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        // Java's Avro takes the letters of any script, but tests them one UTF-16 unit at a time.
        Regex::new(r"[^\p{L}0-9_]|[\u{10000}-\u{10FFFF}]").ok()
    });
    let name = FORBIDDEN.as_ref().map_or(Cow::Borrowed(spelled), |it| it.replace_all(spelled, "_"));
    Cow::Owned(format!("{}{name}", if needs_prefix { "_" } else { "" }))
}

/// What all spellings of one column share.
pub(super) fn folded(spelled: &str) -> String {
    column_name(spelled).to_lowercase()
}

/// The position of the field that `spelled` means. It is tried at `likely` first.
pub(super) fn find(fields: &Fields, spelled: &str, likely: usize) -> Option<usize> {
    if fields
        .get(likely)
        .is_some_and(|field| field.name() == spelled || *field.name() == column_name(spelled))
    {
        return Some(likely);
    }
    fields.iter().position(|field| field.name() == spelled).or_else(|| {
        let wanted = folded(spelled);
        fields.iter().position(|field| match field.name().is_ascii() {
            true => field.name().eq_ignore_ascii_case(&wanted),
            false => field.name().to_lowercase() == wanted,
        })
    })
}

/// Whether one name could be the other, mistyped. Numbered columns are not each other's typos.
pub(super) fn look_alike(one: &str, other: &str) -> bool {
    let bare = |name: &str| folded(name).replace('_', "");
    let unnumbered = |name: &str| name.replace(|it: char| it.is_ascii_digit(), "");
    let (one, other) = (bare(one), bare(other));
    let allowed = (one.len().max(other.len()) / 4).min(2);
    one == other
        || unnumbered(&one) != unnumbered(&other) && strsim::damerau_levenshtein(&one, &other) <= allowed
}

/// `name` inside the column at `path`, which is empty at the top.
pub(super) fn within(path: &str, name: &str) -> String {
    if path.is_empty() || name.is_empty() { format!("{path}{name}") } else { format!("{path}.{name}") }
}
