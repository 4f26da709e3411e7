//! Java's `.properties` syntax.

use std::collections::BTreeMap;

use crate::{Error, Result};

/// The keys and values of a properties file. A repeated key keeps its last value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties(BTreeMap<String, String>);

const BLANK: [char; 3] = [' ', '\t', '\x0c'];

impl Properties {
    /// Parses a file as Java writes it (ISO-8859-1) or as an editor saves it (UTF-8 or UTF-16, any line ends).
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = decode(bytes).replace("\r\n", "\n");
        let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANK));
        let mut entries = BTreeMap::new();
        while let Some(mut line) = lines.next() {
            if line.is_empty() || line.starts_with(['#', '!']) {
                continue;
            }
            let mut whole = String::new();
            while let Some(head) = continued(line) {
                whole.push_str(head);
                line = lines.next().unwrap_or_default();
            }
            whole.push_str(line);
            let (key, value) = split_entry(&whole);
            entries.insert(unescape(key)?, unescape(value)?);
        }
        Ok(Self(entries))
    }

    /// The value of `key`, even if it is empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Adds or replaces an entry.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.0.insert(key.into(), value.into());
    }

    /// The entries, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The file, in ASCII.
    pub fn to_bytes(&self) -> Vec<u8> {
        let line = |(key, value)| format!("{}={}\n", escape(key, true), escape(value, false));
        self.iter().map(line).collect::<String>().into_bytes()
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Properties {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match str::from_utf8(rest) {
            Ok(text) => text.to_owned(),
            Err(_) => rest.iter().copied().map(char::from).collect(),
        },
    }
}

/// The line without its last backslash, if that joins it to the next line.
fn continued(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    line.strip_suffix('\\').filter(|_| backslashes % 2 == 1)
}

fn split_entry(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = line.find(|c| {
        let ends_key = !escaped && (c == '=' || c == ':' || BLANK.contains(&c));
        escaped = !escaped && c == '\\';
        ends_key
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANK);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANK))
}

fn unescape(text: &str) -> Result<String> {
    // A character above U+FFFF is written as two escapes, so collect UTF-16 units.
    let mut units = Vec::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let plain = match (c == '\\').then(|| chars.next()).flatten() {
            None => c,
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            Some('u') => {
                let hex: String = chars.by_ref().take(4).collect();
                let unit = u16::from_str_radix(&hex, 16).ok().filter(|_| hex.len() == 4);
                units.push(unit.ok_or_else(|| Error::malformed(format!("bad escape \\u{hex} in {text}")))?);
                continue;
            }
            Some(other) => other,
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    Ok(String::from_utf16_lossy(&units))
}

fn escape(text: &str, is_key: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (position, unit) in text.encode_utf16().enumerate() {
        match u8::try_from(unit).map(char::from) {
            Ok(' ') if is_key || position == 0 => escaped.push_str("\\ "),
            Ok(c @ ('\\' | '=' | ':' | '#' | '!')) => escaped.extend(['\\', c]),
            Ok(c @ ' '..='~') => escaped.push(c),
            _ => escaped.push_str(&format!("\\u{unit:04X}")),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_comments_and_continuations_follow_java() {
        let text = b"# note\n! note \\\n a = 1\nb:2\nc 3\nd=x\\\n   y\ne\\ f=g\\:h\\\\\nempty\n";
        let expected = [("a", "1"), ("b", "2"), ("c", "3"), ("d", "xy"), ("e f", "g:h\\"), ("empty", "")];
        assert_eq!(Properties::parse(text).unwrap(), Properties::from_iter(expected));
    }

    #[test]
    fn files_load_as_editors_save_them() {
        let expected = Properties::from_iter([("a", "é"), ("b", "2")]);
        let text = "\u{feff}a=é\r\nb=2\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16, b"a=\xe9\rb=2"] {
            assert_eq!(Properties::parse(bytes).unwrap(), expected);
        }
    }

    #[test]
    fn any_text_survives_a_round_trip() {
        let properties = Properties::from_iter([("k =:", " {\"a\":\"\\\"}\n#é😀 ")]);
        assert!(properties.to_bytes().is_ascii());
        assert_eq!(Properties::parse(&properties.to_bytes()).unwrap(), properties);
    }

    #[test]
    fn a_short_unicode_escape_is_an_error() {
        assert!(Properties::parse(b"a=C:\\users").is_err());
    }
}
