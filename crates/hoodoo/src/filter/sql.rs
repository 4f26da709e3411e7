//! From the text of a condition to its test.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use arrow::array::{Array, new_empty_array};
use arrow::datatypes::{DataType, Fields, TimeUnit};
use sqlparser::ast::{
    self, BinaryOperator, CastKind, ExactNumberInfo, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
    Ident, InTarget, UnaryOperator, Value,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::keys::Key;
use super::literal::Literal;
use super::ranges::Ranges;
use super::term::{Function, Operator, Term, common_type};
use super::{Column, Filter, Test, place_of};
use crate::error::{Context, Error, Result};

/// The parser's tree is as deep as a chain of operators is long, and is dropped by recursion.
const MOST_WORDS: usize = 5_000;
const MOST_DEPTH: usize = 40;

/// A parser of `sql`, unless that is too long to be parsed safely.
pub(crate) fn parser(sql: &str) -> Result<Parser<'static>> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(Error::usage)?;
    let mut previous = &Token::EOF;
    let words =
        tokens.iter().map(|it| &it.token).filter(|it| !matches!(it, Token::Whitespace(_))).filter(|&token| {
            let is_listed = std::mem::replace(&mut previous, token) == &Token::Comma;
            !is_listed && !matches!(token, Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
        });
    if words.count() > MOST_WORDS {
        return Err(Error::usage(format!(
            "it has over {MOST_WORDS} names and operators: list values with IN"
        )));
    }
    Ok(Parser::new(&GenericDialect).with_recursion_limit(MOST_DEPTH).with_tokens_with_locations(tokens))
}

pub(super) fn parse(sql: &str, fields: &Fields) -> Result<Filter> {
    let mut parser = parser(sql)?;
    let condition = parser.parse_expr().map_err(Error::usage)?;
    if parser.peek_token().token != Token::EOF {
        return Err(Error::usage(format!("the condition should end before {}", parser.peek_token())));
    }
    let mut binder = Binder { fields, columns: Vec::new(), depth: 0 };
    let test = binder.test(&condition, true)?;
    Ok(Filter { columns: binder.columns, test })
}

enum Operand {
    Literal(Literal),
    Term(Term, DataType),
}

struct Binder<'a> {
    fields: &'a Fields,
    columns: Vec<Column>,
    depth: usize,
}

const NEVER: Test = Test::Any(Vec::new());

fn constant(passes: bool) -> Test {
    if passes { Test::All(Vec::new()) } else { NEVER }
}

fn joined(tests: Vec<Test>, needs_all: bool) -> Test {
    if needs_all { Test::All(tests) } else { Test::Any(tests) }
}

impl Binder<'_> {
    /// The test of whether `condition` is `wanted`, which an unknown one never is.
    fn test(&mut self, condition: &Expr, wanted: bool) -> Result<Test> {
        self.deeper(|binder| binder.shallow_test(condition, wanted))
    }

    fn deeper<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        if self.depth > MOST_DEPTH {
            return Err(Error::usage(format!("it is nested over {MOST_DEPTH} levels deep")));
        }
        let bound = bind(self);
        self.depth -= 1;
        bound
    }

    fn shallow_test(&mut self, condition: &Expr, wanted: bool) -> Result<Test> {
        let certainly = |test: Test, wanted: bool| if wanted { test } else { Test::Fails(Box::new(test)) };
        match condition {
            Expr::Nested(inner) => self.test(inner, wanted),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.test(expr, !wanted),
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let tests = chain(condition, op).into_iter().map(|link| self.test(link, wanted));
                Ok(joined(tests.collect::<Result<_>>()?, (*op == BinaryOperator::And) == wanted))
            }
            Expr::IsTrue(inner) => Ok(certainly(self.test(inner, true)?, wanted)),
            Expr::IsNotTrue(inner) => Ok(certainly(self.test(inner, true)?, !wanted)),
            Expr::IsFalse(inner) => Ok(certainly(self.test(inner, false)?, wanted)),
            Expr::IsNotFalse(inner) => Ok(certainly(self.test(inner, false)?, !wanted)),
            Expr::IsNull(inner) => self.is_null(inner, wanted),
            Expr::IsNotNull(inner) => self.is_null(inner, !wanted),
            Expr::IsNotDistinctFrom(left, right)
            | Expr::BinaryOp { left, op: BinaryOperator::Spaceship, right } => {
                self.is_same(left, right, wanted)
            }
            Expr::IsDistinctFrom(left, right) => self.is_same(left, right, !wanted),
            Expr::BinaryOp { left, op, right } => {
                self.compare(left, orders(op).ok_or_else(|| refusal(condition))?, right, wanted)
            }
            Expr::Between { expr, negated, low, high } => {
                let wanted = wanted != *negated;
                let above = self.compare(expr, &[Equal, Greater], low, wanted)?;
                Ok(joined(vec![above, self.compare(expr, &[Less, Equal], high, wanted)?], wanted))
            }
            Expr::In { expr, target: InTarget::List(items), negated, .. } => {
                self.is_among(expr, items, wanted != *negated)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
                self.like(expr, pattern, false, wanted != *negated)
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char: None } => {
                self.like(expr, pattern, true, wanted != *negated)
            }
            Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("isnan") => {
                self.is_nan(argument(call).ok_or_else(|| refusal(condition))?, wanted)
            }
            _ => match self.operand(condition)? {
                Operand::Literal(Literal::Null) => Ok(NEVER),
                Operand::Literal(Literal::Boolean(value)) => Ok(constant(value == wanted)),
                Operand::Term(term, DataType::Boolean) => {
                    Ok(Test::Within(term, Ranges::from(Key::number(true)).or_rest(wanted)))
                }
                _ => Err(Error::usage(format!("{} is not a condition", quoted(condition)))),
            },
        }
    }

    fn is_null(&mut self, value: &Expr, wanted: bool) -> Result<Test> {
        Ok(match self.operand(value)? {
            Operand::Literal(literal) => constant((literal == Literal::Null) == wanted),
            Operand::Term(term, _) => Test::IsNull(term, wanted),
        })
    }

    /// As in Spark, this is false of null, not unknown.
    fn is_nan(&mut self, value: &Expr, wanted: bool) -> Result<Test> {
        let (term, data_type) = self.term(value)?;
        if !data_type.is_floating() {
            return Ok(constant(!wanted));
        }
        let within = Test::Within(term.clone(), Ranges::from(Key::float(f64::NAN)).or_rest(wanted));
        Ok(if wanted { within } else { Test::Any(vec![within, Test::IsNull(term, true)]) })
    }

    fn is_same(&mut self, left: &Expr, right: &Expr, wanted: bool) -> Result<Test> {
        let mut nulls = |left_is, right_is| -> Result<Test> {
            Ok(Test::All(vec![self.is_null(left, left_is)?, self.is_null(right, right_is)?]))
        };
        let mut cases = vec![nulls(true, wanted)?, nulls(wanted, true)?];
        cases.push(self.compare(left, &[Equal], right, wanted)?);
        Ok(Test::Any(cases))
    }

    fn compare(&mut self, left: &Expr, orders: &[Ordering], right: &Expr, wanted: bool) -> Result<Test> {
        let orders: Vec<_> =
            [Less, Equal, Greater].into_iter().filter(|it| orders.contains(it) == wanted).collect();
        let against =
            |term, data_type: &DataType, orders: &[Ordering], literal: &Literal, sides: [&Expr; 2]| {
                let (start, end) =
                    literal.place(data_type).ok_or_else(|| mismatch(sides[0], data_type, sides[1]))?;
                let [below, at, above] = [Less, Equal, Greater].map(|order| orders.contains(&order));
                let ranges = match (below == at, at == above) {
                    (false, false) => Ranges::of(vec![(start, end)]).or_rest(at),
                    (true, _) => Ranges::from(end).or_rest(above),
                    (false, true) => Ranges::from(start).or_rest(above),
                };
                Ok(Test::Within(term, ranges))
            };
        match (self.operand(left)?, self.operand(right)?) {
            (Operand::Literal(Literal::Null), _) | (_, Operand::Literal(Literal::Null)) => Ok(NEVER),
            (Operand::Term(term, data_type), Operand::Literal(literal)) => {
                against(term, &data_type, &orders, &literal, [left, right])
            }
            (Operand::Literal(literal), Operand::Term(term, data_type)) => {
                let reversed: Vec<_> = orders.iter().map(|order| order.reverse()).collect();
                against(term, &data_type, &reversed, &literal, [right, left])
            }
            _ => {
                let ((first, first_type), (second, second_type)) = (self.term(left)?, self.term(right)?);
                let to = common_type(&first_type, &second_type)
                    .ok_or_else(|| mismatch(left, &first_type, right))?;
                Ok(Test::Compare(Term::Cast(first.into(), to.clone()), orders, Term::Cast(second.into(), to)))
            }
        }
    }

    fn is_among(&mut self, value: &Expr, items: &[Expr], wanted: bool) -> Result<Test> {
        let ((term, data_type), mut places, mut tests) = (self.term(value)?, Vec::new(), Vec::new());
        for item in items {
            match self.operand(item)? {
                Operand::Literal(literal) if literal != Literal::Null => {
                    places.push(literal.place(&data_type).ok_or_else(|| mismatch(value, &data_type, item))?);
                }
                _ => tests.push(self.compare(value, &[Equal], item, wanted)?),
            }
        }
        tests.extend((!places.is_empty()).then(|| Test::Within(term, Ranges::of(places).or_rest(wanted))));
        Ok(joined(tests, !wanted))
    }

    fn like(&mut self, value: &Expr, pattern: &Expr, ignores_case: bool, wanted: bool) -> Result<Test> {
        let ((term, DataType::Utf8), Operand::Literal(Literal::Text(pattern))) =
            (self.term(value)?, self.operand(pattern)?)
        else {
            return Err(Error::usage(format!("LIKE needs text and a quoted pattern, in {}", quoted(value))));
        };
        let prefix = pattern.split(['%', '_', '\\']).next().filter(|_| wanted && !ignores_case);
        let within = prefix.map(|prefix| Test::Within(term.clone(), Ranges::prefixed(prefix)));
        Ok(Test::All(
            within.into_iter().chain([Test::Like { term, pattern, ignores_case, wanted }]).collect(),
        ))
    }

    fn term(&mut self, value: &Expr) -> Result<(Term, DataType)> {
        match self.operand(value)? {
            Operand::Term(term, data_type) => Ok((term, data_type)),
            Operand::Literal(literal) => {
                let value = literal.value().context(|| quoted(value))?;
                Ok((Term::Constant(value.clone()), value.data_type().clone()))
            }
        }
    }

    fn operand(&mut self, value: &Expr) -> Result<Operand> {
        self.deeper(|binder| binder.shallow_operand(value))
    }

    fn shallow_operand(&mut self, value: &Expr) -> Result<Operand> {
        let term = match value {
            Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => {
                return self.operand(inner);
            }
            Expr::Value(constant) => {
                return literal(&constant.value).map(Operand::Literal).ok_or_else(|| refusal(value));
            }
            Expr::TypedString(typed) => {
                let is_temporal = matches!(typed.data_type, ast::DataType::Time(..))
                    || arrow_type(&typed.data_type).is_some_and(|it| it.is_temporal());
                let text = typed.value.value.clone().into_string().filter(|_| is_temporal);
                return text
                    .map(|text| Operand::Literal(Literal::Temporal(text)))
                    .ok_or_else(|| refusal(value));
            }
            Expr::Identifier(name) => self.column(std::slice::from_ref(name))?,
            Expr::CompoundIdentifier(names) => self.column(names)?,
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match self.operand(expr)? {
                Operand::Literal(Literal::Number(digits)) => {
                    let negated =
                        digits.strip_prefix('-').map_or_else(|| format!("-{digits}"), str::to_owned);
                    return Ok(Operand::Literal(Literal::Number(negated)));
                }
                negated => {
                    let term = match negated {
                        Operand::Term(term, _) => term,
                        Operand::Literal(literal) => Term::Constant(literal.value()?),
                    };
                    let factor = Term::Constant(Literal::Number("-1".into()).value()?);
                    Term::Arithmetic(term.into(), Operator::Multiply, factor.into())
                }
            },
            Expr::BinaryOp { left, op, right } => {
                let operator = operator(op).ok_or_else(|| refusal(value))?;
                Term::Arithmetic(self.term(left)?.0.into(), operator, self.term(right)?.0.into())
            }
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, format: None } => {
                Term::Cast(self.term(expr)?.0.into(), arrow_type(data_type).ok_or_else(|| refusal(value))?)
            }
            Expr::Function(call) => {
                let function = Function::named(&call.name.to_string().to_ascii_lowercase());
                let (function, argument) = function.zip(argument(call)).ok_or_else(|| refusal(value))?;
                Term::Call(function, self.term(argument)?.0.into())
            }
            _ => return Err(refusal(value)),
        };
        self.typed(term).context(|| quoted(value))
    }

    /// Finds the type by computing no rows. A cast of a constant is done at once, so that statistics can use it.
    fn typed(&self, term: Term) -> Result<Operand> {
        if let Term::Cast(inner, to) = &term
            && let Term::Constant(_) = **inner
        {
            let value = term.values(&[], 1)?;
            let text = || arrow::util::display::array_value_to_string(&value, 0);
            return Ok(Operand::Literal(match to {
                _ if value.is_null(0) => Literal::Null,
                DataType::Float32 | DataType::Float64 => {
                    let double = crate::schema::strict_cast(&value, &DataType::Float64)?;
                    Literal::Number(arrow::util::display::array_value_to_string(&double, 0)?)
                }
                to if to.is_numeric() => Literal::Number(text()?),
                to if to.is_temporal() => Literal::Temporal(text()?),
                DataType::Boolean => Literal::Boolean(text()? == "true"),
                _ => Literal::Text(text()?),
            }));
        }
        let columns: Vec<_> = self.columns.iter().map(|column| new_empty_array(&column.data_type)).collect();
        let data_type = term.values(&columns, 0)?.data_type().clone();
        Ok(Operand::Term(term, data_type))
    }

    fn column(&mut self, names: &[Ident]) -> Result<Term> {
        let name = names.iter().map(|name| name.value.as_str()).collect::<Vec<_>>().join(".");
        let column = Column::find(self.fields, &name).map_err(|error| match names {
            [_] => Error::usage(format!("{error}; text goes in single quotes")),
            _ => error,
        })?;
        Ok(Term::Column(place_of(&mut self.columns, column)))
    }
}

/// The operands of `a OR b OR c`, without recursion.
fn chain<'a>(mut condition: &'a Expr, joint: &BinaryOperator) -> Vec<&'a Expr> {
    let mut links = Vec::new();
    while let Expr::BinaryOp { left, op, right } = condition
        && op == joint
    {
        links.push(&**right);
        condition = left;
    }
    links.push(condition);
    links.reverse();
    links
}

fn orders(operator: &BinaryOperator) -> Option<&'static [Ordering]> {
    Some(match operator {
        BinaryOperator::Eq => &[Equal],
        BinaryOperator::NotEq => &[Less, Greater],
        BinaryOperator::Lt => &[Less],
        BinaryOperator::LtEq => &[Less, Equal],
        BinaryOperator::Gt => &[Greater],
        BinaryOperator::GtEq => &[Equal, Greater],
        _ => return None,
    })
}

fn operator(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Plus => Operator::Add,
        BinaryOperator::Minus => Operator::Subtract,
        BinaryOperator::Multiply => Operator::Multiply,
        BinaryOperator::Divide => Operator::Divide,
        BinaryOperator::Modulo => Operator::Remainder,
        _ => return None,
    })
}

fn literal(value: &Value) -> Option<Literal> {
    Some(match value {
        Value::Null => Literal::Null,
        Value::Boolean(value) => Literal::Boolean(*value),
        Value::Number(digits, _) => Literal::Number(digits.clone()),
        Value::SingleQuotedString(text) => Literal::Text(text.clone()),
        Value::HexStringLiteral(hex) if hex.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
            let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
            Literal::Bytes(bytes.collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

fn argument(call: &ast::Function) -> Option<&Expr> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let is_plain = list.duplicate_treatment.is_none() && call.filter.is_none() && call.over.is_none();
    match &list.args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] if is_plain => Some(argument),
        _ => None,
    }
}

fn arrow_type(named: &ast::DataType) -> Option<DataType> {
    use ast::DataType::*;
    Some(match named {
        Boolean | Bool => DataType::Boolean,
        Int(_) | Integer(_) => DataType::Int32,
        BigInt(_) => DataType::Int64,
        Float(_) | Real => DataType::Float32,
        Double(_) | DoublePrecision => DataType::Float64,
        Decimal(ExactNumberInfo::PrecisionAndScale(precision @ 1..=76, scale @ 0..=76)) => {
            DataType::Decimal256(*precision as u8, *scale as i8)
        }
        String(_) | Text | Varchar(None) => DataType::Utf8,
        Date => DataType::Date32,
        Timestamp(..) | TimestampNtz(..) => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ => return None,
    })
}

fn quoted(expression: &Expr) -> String {
    const MOST_CHARS: usize = 80;
    let text = expression.to_string();
    text.char_indices().nth(MOST_CHARS).map_or(text.clone(), |(end, _)| format!("{}...", &text[..end]))
}

fn refusal(expression: &Expr) -> Error {
    Error::usage(format!("{} is not supported", quoted(expression)))
}

fn mismatch(value: &Expr, data_type: &DataType, other: &Expr) -> Error {
    Error::usage(format!(
        "{} is of type {data_type}, and cannot be compared with {}",
        quoted(value),
        quoted(other)
    ))
}
