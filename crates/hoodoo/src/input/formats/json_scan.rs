//! Reading one JSON value into tokens.
//!
//! serde_json would not do: a number must keep the digits that it was written with until its column has a type.

use std::ops::Range;

use memchr::memchr2;

use crate::input::rejects::Fault;
use crate::input::text::is_plain_number;
use crate::schema::MAX_DEPTH;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    /// A number, `true` or `false`.
    Bare,
    String,
    Array,
    Object,
}

struct Token {
    kind: Kind,
    bytes: Range<usize>,
    /// The position of the first token that is not part of this value.
    next: usize,
    /// For a string with escapes, where its value is among [`Tape::unescaped`].
    unescaped: Option<usize>,
}

/// The tokens of the last value read. An object is followed by each key and its value in turn.
#[derive(Default)]
pub(crate) struct Tape {
    tokens: Vec<Token>,
    unescaped: Vec<String>,
}

/// A value on a tape.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    tape: &'a Tape,
    source: &'a str,
    at: usize,
}

impl<'a> Node<'a> {
    pub(crate) fn kind(self) -> Kind {
        self.tape.tokens[self.at].kind
    }

    /// A string's value, or anything else as it was written.
    pub(crate) fn text(self) -> &'a str {
        match &self.tape.tokens[self.at] {
            Token { unescaped: Some(at), .. } => &self.tape.unescaped[*at],
            Token { kind: Kind::String, bytes, .. } => &self.source[bytes.start + 1..bytes.end - 1],
            Token { bytes, .. } => &self.source[bytes.clone()],
        }
    }

    /// The value as it was written, quotes included.
    pub(crate) fn json(self) -> &'a str {
        &self.source[self.tape.tokens[self.at].bytes.clone()]
    }

    /// An object's member, unless it is null.
    pub(crate) fn get(self, name: &str) -> Option<Self> {
        let mut members = (self.kind() == Kind::Object).then(|| self.members())?;
        members.find(|(key, value)| *key == name && value.kind() != Kind::Null).map(|(_, value)| value)
    }

    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        let (mut at, end) = (self.at + 1, self.tape.tokens[self.at].next);
        std::iter::from_fn(move || {
            let item = (at < end).then_some(Self { at, ..self })?;
            at = self.tape.tokens[at].next;
            Some(item)
        })
    }

    pub(crate) fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        let mut items = self.items();
        std::iter::from_fn(move || Some((items.next()?.text(), items.next()?)))
    }
}

impl Tape {
    /// The value with which `source` starts, and the length of its text.
    pub(crate) fn read<'a>(&'a mut self, source: &'a str) -> Result<(Node<'a>, usize), Fault> {
        self.tokens.clear();
        self.unescaped.clear();
        let mut reader = Reader { tape: self, source, at: 0 };
        reader.value(0)?;
        let length = reader.at;
        Ok((Node { tape: self, source, at: 0 }, length))
    }

    /// The same, for a text that must hold nothing more.
    pub(crate) fn read_all<'a>(&'a mut self, source: &'a str) -> Result<Node<'a>, Fault> {
        match self.read(source)? {
            (node, length) if source[length..].trim_ascii().is_empty() => Ok(node),
            (_, length) => Err(expected("nothing more", source, length)),
        }
    }
}

fn expected(what: &str, source: &str, at: usize) -> Fault {
    let found = match source[at..].trim_ascii_start().chars().take(20).collect::<String>() {
        rest if rest.is_empty() => "the end of the record".to_owned(),
        rest => format!("{rest:?}"),
    };
    Fault::new(0, "", format!("it is not valid JSON: expected {what}, but found {found}"))
}

struct Reader<'a> {
    tape: &'a mut Tape,
    source: &'a str,
    at: usize,
}

impl Reader<'_> {
    fn value(&mut self, depth: usize) -> Result<(), Fault> {
        let (first, start, position) = (self.peek(), self.at, self.tape.tokens.len());
        self.tape.tokens.push(Token { kind: Kind::Null, bytes: 0..0, next: 0, unescaped: None });
        let (kind, unescaped) = match first {
            Some(b'"') => (Kind::String, self.string()?),
            Some(b'{' | b'[') if depth > MAX_DEPTH => {
                return Err(Fault::new(0, "", format!("it nests more than {MAX_DEPTH} levels deep")));
            }
            Some(b'{') => self.children(b'}', depth).map(|()| (Kind::Object, None))?,
            Some(b'[') => self.children(b']', depth).map(|()| (Kind::Array, None))?,
            _ => (self.bare()?, None),
        };
        self.tape.tokens[position] =
            Token { kind, bytes: start..self.at, next: self.tape.tokens.len(), unescaped };
        Ok(())
    }

    fn children(&mut self, close: u8, depth: usize) -> Result<(), Fault> {
        self.at += 1;
        // A comma before the closing bracket has only one meaning, so it passes.
        while !self.take(close) {
            if close == b'}' {
                if self.peek() != Some(b'"') {
                    return Err(self.expected("a name in double quotes"));
                }
                self.value(depth + 1)?;
                self.take(b':').then_some(()).ok_or_else(|| self.expected("a colon"))?;
            }
            self.value(depth + 1)?;
            if !self.take(b',') && self.peek() != Some(close) {
                return Err(self.expected("a comma or a closing bracket"));
            }
        }
        Ok(())
    }

    fn string(&mut self) -> Result<Option<usize>, Fault> {
        let (end, has_escapes) = string_end(self.source.as_bytes(), self.at)
            .ok_or_else(|| expected("a closing quote", self.source, self.source.len()))?;
        if has_escapes {
            let value = serde_json::from_str(&self.source[self.at..end]);
            self.tape.unescaped.push(value.map_err(|_| self.expected("a string with valid escapes"))?);
        }
        self.at = end;
        Ok(has_escapes.then(|| self.tape.unescaped.len() - 1))
    }

    fn bare(&mut self) -> Result<Kind, Fault> {
        let rest = &self.source[self.at..];
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+');
        let word = &rest[..rest.bytes().take_while(is_part).count()];
        let kind = match word {
            "null" => Kind::Null,
            // Python writes the last three.
            "true" | "false" | "NaN" | "Infinity" | "-Infinity" => Kind::Bare,
            _ if is_plain_number(word) => Kind::Bare,
            _ => return Err(self.expected("a value")),
        };
        self.at += word.len();
        Ok(kind)
    }

    fn peek(&mut self) -> Option<u8> {
        let rest = self.source.as_bytes()[self.at..].trim_ascii_start();
        self.at = self.source.len() - rest.len();
        rest.first().copied()
    }

    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn expected(&self, what: &str) -> Fault {
        expected(what, self.source, self.at)
    }
}

/// Where the string that opens at `open` ends, and whether it has escapes.
pub(super) fn string_end(text: &[u8], open: usize) -> Option<(usize, bool)> {
    let (mut at, mut has_escapes) = (open + 1, false);
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some((at + 1, has_escapes));
        }
        (at, has_escapes) = (at + 2, true);
    }
}
