//! The date patterns of Joda-Time, in English, as the timestamp key generator prints and parses them.

use chrono::{Datelike, FixedOffset, Month, NaiveDate, NaiveDateTime, Timelike};

use crate::error::{Error, Result};

const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const PRINTED_LETTERS: &str = "yYxwMdDEeaHkKhmsSZ";
const PARSED_LETTERS: &str = "yYMdDEaHkKhmsSZ";

#[derive(Clone, Debug, PartialEq, Eq)]
enum Token {
    Literal(String),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

impl Token {
    fn is_number(&self) -> bool {
        matches!(*self, Self::Field(letter, width) if !"EaZ".contains(letter) && (letter != 'M' || width < 3))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Pattern(Vec<Token>);

impl Pattern {
    pub(super) fn for_printing(pattern: &str) -> Result<Self> {
        Self::new(pattern, |letter, _| PRINTED_LETTERS.contains(letter))
    }

    pub(super) fn for_parsing(pattern: &str) -> Result<Self> {
        // The century that Joda gives a year of two digits depends on the day on which it runs.
        Self::new(pattern, |letter, width| {
            PARSED_LETTERS.contains(letter) && !("yY".contains(letter) && width == 2)
        })
    }

    fn new(pattern: &str, supports: impl Fn(char, usize) -> bool) -> Result<Self> {
        let (mut tokens, mut chars, mut is_quoted) = (Vec::new(), pattern.chars().peekable(), false);
        while let Some(char) = chars.next() {
            if char == '\'' && chars.next_if_eq(&'\'').is_none() {
                is_quoted = !is_quoted;
            } else if char.is_ascii_alphabetic() && !is_quoted {
                let width = 1 + std::iter::from_fn(|| chars.next_if_eq(&char)).count();
                // Three letters Z stand for the name of a zone.
                if !supports(char, width) || (char == 'Z' && width > 2) {
                    let field = char.to_string().repeat(width);
                    return Err(Error::unsupported(format!(
                        "{field} in the date format {pattern} is not supported"
                    )));
                }
                tokens.push(Token::Field(char, width));
            } else {
                tokens.push(Token::Literal(char.to_string()));
            }
        }
        Ok(Self(tokens))
    }

    /// The milliseconds over which the printed text stays the same.
    pub(super) fn grain(&self) -> i64 {
        let grain = |token: &Token| match token {
            Token::Field('S', _) => 1,
            Token::Field('s', _) => 1000,
            Token::Field('m', _) => 60_000,
            Token::Field('H' | 'k' | 'K' | 'h' | 'a', _) => 3_600_000,
            _ => 86_400_000,
        };
        self.0.iter().map(grain).min().unwrap_or(1)
    }

    pub(super) fn print(&self, time: NaiveDateTime, offset: FixedOffset) -> String {
        let piece = |token: &Token| match *token {
            Token::Literal(ref text) => text.clone(),
            Token::Field(letter, width) => print_field(letter, width, time, offset),
        };
        self.0.iter().map(piece).collect()
    }

    /// The wall-clock time in `text`, and its offset if it has one. `None` unless all of it fits.
    pub(super) fn parse(&self, mut text: &str) -> Option<(NaiveDateTime, Option<FixedOffset>)> {
        let mut parsed = Parsed { month: 1, day: 1, ..Parsed::default() };
        for (at, token) in self.0.iter().enumerate() {
            text = match *token {
                Token::Literal(ref literal) => strip(text, literal)?,
                Token::Field(letter, width) => {
                    let abuts_number = self.0.get(at + 1).is_some_and(Token::is_number);
                    parsed.take(letter, width, abuts_number, text)?
                }
            };
        }
        text.is_empty().then(|| Some((parsed.time()?, parsed.offset)))?
    }
}

fn month_names() -> impl Iterator<Item = &'static str> {
    std::iter::successors(Some(Month::January), |month| Some(month.succ())).take(12).map(|it| it.name())
}

fn print_field(letter: char, width: usize, time: NaiveDateTime, offset: FixedOffset) -> String {
    let name = |name: &str| name.chars().take(if width > 3 { name.len() } else { 3 }).collect();
    let number: i64 = match letter {
        'M' if width > 2 => return name(month_names().nth(time.month0() as usize).unwrap_or_default()),
        'E' => return name(DAYS[time.weekday().num_days_from_monday() as usize]),
        'a' => return if time.hour() < 12 { "AM" } else { "PM" }.to_owned(),
        'S' => return format!("{:0<width$.width$}", format!("{:03}", time.nanosecond() / 1_000_000)),
        'Z' if width == 1 => return offset.to_string().replace(':', ""),
        'Z' => return offset.to_string(),
        'x' => time.iso_week().year().into(),
        'y' => time.year().into(),
        'Y' => time.year_ce().1.into(),
        'w' => time.iso_week().week().into(),
        'M' => time.month().into(),
        'd' => time.day().into(),
        'D' => time.ordinal().into(),
        'e' => time.weekday().number_from_monday().into(),
        'H' => time.hour().into(),
        'k' => ((time.hour() + 23) % 24 + 1).into(),
        'K' => (time.hour() % 12).into(),
        'h' => time.hour12().1.into(),
        'm' => time.minute().into(),
        _ => time.second().into(),
    };
    match letter {
        'x' | 'y' | 'Y' if width == 2 => format!("{:02}", number.abs() % 100),
        _ => format!("{}{:0width$}", if number < 0 { "-" } else { "" }, number.abs()),
    }
}

#[derive(Default)]
struct Parsed {
    year: Option<i32>,
    month: u32,
    day: u32,
    day_of_year: Option<u32>,
    hour: u32,
    is_afternoon: bool,
    minute: u32,
    second: u32,
    millis: u32,
    offset: Option<FixedOffset>,
}

impl Parsed {
    /// Reads one field, and returns what follows it.
    fn take<'a>(&mut self, letter: char, width: usize, abuts_number: bool, text: &'a str) -> Option<&'a str> {
        let most_digits = match letter {
            'M' if width > 2 => return named(text, month_names(), &mut self.month),
            'E' => return named(text, DAYS.into_iter(), &mut 0),
            'a' => {
                self.is_afternoon = strip(text, "PM").is_some();
                return strip(text, if self.is_afternoon { "PM" } else { "AM" });
            }
            'Z' => return self.take_offset(text),
            'y' | 'Y' if !abuts_number => 9,
            'y' | 'Y' | 'S' => width,
            'D' => width.max(3),
            _ => width.max(2),
        };
        let (digits, rest) = digits(text, most_digits)?;
        let number = || digits.parse::<u32>().ok();
        let within = |least, most| number().filter(|number| (least..=most).contains(number));
        match letter {
            'y' | 'Y' => self.year = Some(digits.parse().ok()?),
            'M' => self.month = number()?,
            'd' => self.day = number()?,
            'D' => self.day_of_year = Some(number()?),
            'H' => self.hour = number()?,
            'k' => self.hour = within(1, 24)? % 24,
            'K' => self.hour = within(0, 11)?,
            'h' => self.hour = within(1, 12)? % 12,
            'm' => self.minute = number()?,
            's' => self.second = number()?,
            _ => self.millis = format!("{digits:0<3.3}").parse().ok()?,
        }
        Some(rest)
    }

    /// `Z`, `+08`, `+0800` or `+08:00`.
    fn take_offset<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        if let Some(rest) = strip(text, "Z") {
            self.offset = FixedOffset::east_opt(0);
            return Some(rest);
        }
        let two_digits = |text| {
            let (digits, rest) = digits(text, 2).filter(|(digits, _)| digits.len() == 2)?;
            Some((digits.parse::<i32>().ok()?, rest))
        };
        let (hours, rest) = two_digits(text.strip_prefix(['+', '-'])?)?;
        let (minutes, rest) = two_digits(rest.strip_prefix(':').unwrap_or(rest)).unwrap_or((0, rest));
        let sign = if text.starts_with('-') { -1 } else { 1 };
        self.offset = Some(FixedOffset::east_opt(sign * (hours * 3600 + minutes * 60))?);
        (minutes < 60).then_some(rest)
    }

    fn time(&self) -> Option<NaiveDateTime> {
        let date = match self.day_of_year {
            Some(day) => NaiveDate::from_yo_opt(self.year?, day),
            None => NaiveDate::from_ymd_opt(self.year?, self.month, self.day),
        };
        let hour = if self.is_afternoon && self.hour < 12 { self.hour + 12 } else { self.hour };
        date?.and_hms_milli_opt(hour, self.minute, self.second, self.millis)
    }
}

fn digits(text: &str, most: usize) -> Option<(&str, &str)> {
    let count = text.bytes().take(most).take_while(u8::is_ascii_digit).count();
    (count > 0).then(|| text.split_at(count))
}

fn strip<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(start.len())?;
    head.eq_ignore_ascii_case(start).then_some(rest)
}

/// Reads one of `names`, whole or as its first three letters, and sets `number` to its place from 1.
fn named<'a>(text: &'a str, names: impl Iterator<Item = &'static str>, number: &mut u32) -> Option<&'a str> {
    let mut found =
        (1..).zip(names).filter_map(|(at, name)| Some((at, strip(text, name).or(strip(text, &name[..3]))?)));
    let (at, rest) = found.next()?;
    *number = at;
    Some(rest)
}
