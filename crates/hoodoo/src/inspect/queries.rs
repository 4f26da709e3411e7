//! The queries that a table is to serve.

use sqlparser::ast::{SelectItem, SetExpr, Statement};
use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::error::{Context, Error, Result};
use crate::filter::{Column, parser};
use crate::read::{Query, State};
use crate::select::Selection;

/// The queries in the bytes of a file: conditions, one on each line, or `SELECT` statements ended by `;`.
pub fn queries_in(file: &[u8]) -> Result<Vec<String>> {
    let fallback = if str::from_utf8(file).is_ok() { encoding_rs::UTF_8 } else { encoding_rs::WINDOWS_1252 };
    let text = fallback.decode(file).0.replace("\r\n", "\n").replace('\r', "\n");
    let lines =
        text.lines().map(str::trim).filter(|line| !["#", "--"].iter().any(|mark| line.starts_with(mark)));
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    if !lines.iter().any(|line| is_statement(line)) {
        return Ok(lines.iter().map(|line| line.trim_end_matches(';').to_owned()).collect());
    }
    let text = lines.join("\n");
    let tokens =
        Tokenizer::new(&GenericDialect, &text).with_unescape(false).tokenize().map_err(Error::usage)?;
    let statements = tokens.split(|token| *token == Token::SemiColon).map(|tokens| {
        let word =
            |token: &Token| if let Token::Whitespace(_) = token { " ".to_owned() } else { token.to_string() };
        tokens.iter().map(word).collect::<String>().trim().to_owned()
    });
    Ok(statements.filter(|statement| !statement.is_empty()).collect())
}

fn is_statement(text: &str) -> bool {
    let mut words = text.trim_start().split(|char: char| !char.is_alphanumeric() && char != '_');
    words.next().is_some_and(|word| word.eq_ignore_ascii_case("select"))
}

/// Queries, bound to a table.
pub(super) struct Workload {
    pub(super) queries: Vec<(String, Selection)>,
    /// The columns that they filter on and that sorting could help with, the most used first.
    pub(super) sortable: Vec<Column>,
}

impl Workload {
    pub(super) fn bind(state: &State, texts: &[String]) -> Result<Self> {
        let bind = |(at, text): (usize, &String)| {
            let selection = query_of(state, text).and_then(|query| state.select(&query));
            Ok((text.clone(), selection.context(|| format!("query {}", at + 1))?))
        };
        let queries = texts.iter().enumerate().map(bind).collect::<Result<Vec<_>>>()?;
        let (stored, mut uses) = (state.schema.file_schema().fields().len(), Vec::<(Column, usize)>::new());
        for (_, selection) in &queries {
            let by_path = state.slices.first().map(|slice| selection.partition_extents(&slice.partition));
            for (at, column) in selection.filter().columns().iter().enumerate() {
                let is_partition = by_path.as_ref().is_some_and(|extents| extents[at].bounds.is_some());
                match uses.iter_mut().find(|(known, _)| known == column) {
                    Some((_, count)) => *count += 1,
                    None if is_partition || column.path[0] >= stored || column.data_type.is_nested() => {}
                    None => uses.push((column.clone(), 1)),
                }
            }
        }
        uses.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        Ok(Self { queries, sortable: uses.into_iter().map(|(column, _)| column).collect() })
    }
}

/// A condition reads every column. A statement reads those that it names, wherever it names them.
fn query_of(state: &State, text: &str) -> Result<Query> {
    if !is_statement(text) {
        return Ok(Query { filter: Some(text.to_owned()), ..Query::default() });
    }
    let mut parser = parser(text)?;
    let statements = parser.parse_statements().map_err(Error::usage)?;
    let select = match &statements[..] {
        [Statement::Query(query)] => match &*query.body {
            SetExpr::Select(select) if matches!(&select.from[..], [only] if only.joins.is_empty()) => {
                Some(select)
            }
            _ => None,
        },
        _ => None,
    };
    let select = select.ok_or_else(|| Error::usage("only one SELECT from one table can be predicted"))?;
    let (all, mut columns) = (state.schema.all_columns(), Vec::new());
    if !select
        .projection
        .iter()
        .any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)))
    {
        let tokens = parser.into_tokens();
        let is_named = |name: &&String| {
            tokens
                .iter()
                .any(|it| matches!(&it.token, Token::Word(word) if word.value.eq_ignore_ascii_case(name)))
        };
        columns.extend(all.iter().map(|field| field.name()).filter(is_named).cloned());
        // No columns would stand for all. A count takes next to nothing, as the commit times do.
        columns.extend(all.first().filter(|_| columns.is_empty()).map(|field| field.name().clone()));
    }
    Ok(Query { columns, filter: select.selection.as_ref().map(ToString::to_string), ..Query::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_conditions_loads_however_it_was_saved() {
        let text = "\u{feff}# daily\r\ncity = 'Köln';\r\n\r\n  -- weekly\r\nfare > 5  \r\n";
        let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [text.as_bytes(), &utf16, b"city = 'K\xf6ln'\rfare > 5"] {
            assert_eq!(queries_in(file).unwrap(), ["city = 'Köln'", "fare > 5"]);
        }
    }

    #[test]
    fn statements_end_at_semicolons_outside_text() {
        let file = b"select a\nfrom t -- why; not\nwhere b = 'x;''y';\nSELECT * FROM t;\n";
        assert_eq!(queries_in(file).unwrap(), ["select a from t   where b = 'x;''y'", "SELECT * FROM t"]);
    }
}
