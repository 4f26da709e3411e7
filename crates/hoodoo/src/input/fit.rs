//! The schema that a table has after an input: inferred, declared or evolved.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::declared::{Declared, type_text};
use super::names::{self, column_name, within};
use super::shape::{Column, Columns, Shape, map_of, map_value};
use super::{DELETE_COLUMN, NewColumns, Target, avro, user_fields};
use crate::error::{Error, Result};
use crate::options::keys;
use crate::schema::{META_COLUMNS, OPERATION_COLUMN, TableSchema, default_json};

pub(super) struct Fitter<'a> {
    target: &'a Target<'a>,
    /// The table's schema or, for a new table, the Avro schema that was given.
    base: Option<TableSchema>,
    is_new: bool,
    /// The columns so far: those of `base`, with what `--schema` says.
    fields: Fields,
    /// The columns whose types `--schema` gives.
    declared: Fields,
    new_columns: Option<NewColumns>,
    pub(super) notes: Vec<String>,
    /// Whether the input is whichever few records have arrived. What is made of a record must then not depend
    /// on those beside it.
    pub(super) is_piecemeal: bool,
    /// Whether [`DELETE_COLUMN`] marks the input's deletes.
    pub(super) has_deletes: bool,
}

impl<'a> Fitter<'a> {
    pub(super) fn new(
        existing: Option<&TableSchema>,
        declared: Option<Declared>,
        mut new_columns: Option<NewColumns>,
        target: &'a Target<'a>,
    ) -> Result<Self> {
        let (mut base, is_new) = (existing.cloned(), existing.is_none());
        let declared = match declared {
            None => Fields::empty(),
            Some(Declared::List(fields)) => fields,
            Some(Declared::Avro(schema)) => {
                new_columns.get_or_insert(NewColumns::Refuse);
                base.get_or_insert_with(|| schema.clone());
                user_fields(&schema)
            }
        };
        let fields = base.as_ref().map_or_else(|| declared.clone(), user_fields);
        let mut fitter = Self {
            target,
            base,
            is_new,
            fields,
            declared,
            new_columns,
            notes: Vec::new(),
            is_piecemeal: false,
            has_deletes: false,
        };
        if !is_new && target.only.is_none() {
            fitter.fields = fitter.declare(&fitter.fields.clone(), &fitter.declared.clone(), "")?;
        }
        Ok(fitter)
    }

    /// The columns that are known before the input is seen.
    pub(super) fn fields(&self) -> &Fields {
        &self.fields
    }

    /// Whether the input's column `spelled` has any bearing on the write.
    pub(super) fn reads(&self, spelled: &str) -> bool {
        let is_wanted =
            |only: &[String]| only.iter().chain(self.target.required).any(|path| leads(spelled, path));
        let is_mark = self.has_deletes && spelled == DELETE_COLUMN;
        !is_mark
            && !META_COLUMNS.contains(&names::folded(spelled).as_str())
            && self.target.only.is_none_or(is_wanted)
    }

    /// Whether the user has chosen the type of the column `name`, and with it any rounding that it needs.
    pub(super) fn is_declared(&self, name: &str) -> bool {
        names::find(&self.declared, name, 0).is_some()
    }

    /// Leaves of one file's columns those that the write reads, and checks that they are enough.
    pub(super) fn admit(&self, file: &mut Columns) -> Result<()> {
        // An empty file has no columns, and no rows that could lack any.
        if file.list.is_empty() {
            return Ok(());
        }
        // Each record that lacks a value is then a bad one, as it would be among others that have it.
        let is_judged_whole = self.is_new || !self.is_piecemeal;
        let is_given = |path: &&String| file.list.iter().any(|column| leads(&column.spelled, path));
        if let Some(path) = self.target.required.iter().find(|path| is_judged_whole && !is_given(path)) {
            return Err(lacks(path, "which is a key, partition or ordering column", file));
        }
        if is_judged_whole && !self.is_new && file.list.iter().all(|column| column.expected.is_none()) {
            self.refuse_unless_confirmed("none of the input's columns is one of the table's", file)?;
        }
        let ignores = self.new_columns == Some(NewColumns::Ignore) && !self.fields.is_empty();
        if file.folded_names().contains(OPERATION_COLUMN) && !ignores {
            return Err(Error::unsupported(format!(
                "the input is a changelog (it has the column {OPERATION_COLUMN}), and its deletes would be written as rows"
            )));
        }
        let mut needed =
            self.absent(file).filter(|field| !field.is_nullable() && default_json(field).is_none());
        if let Some(field) = needed.next().filter(|_| is_judged_whole && !self.is_delete()) {
            return Err(lacks(field.name(), "which cannot be null", file));
        }
        // An ignored column stays for its note, but what is doubtful about its values is of no interest.
        let ignored = file.list.iter_mut().filter(|column| ignores && column.expected.is_none());
        ignored.for_each(|column| column.shape = Shape::Unknown);
        file.retain(|column| self.reads(&column.spelled));
        Ok(())
    }

    fn absent(&self, input: &Columns) -> impl Iterator<Item = &FieldRef> + use<'_> {
        let given = input.folded_names();
        self.fields.iter().filter(move |field| !given.contains(&names::folded(field.name())))
    }

    fn is_delete(&self) -> bool {
        self.target.only.is_some()
    }

    /// Whether the column `name` may be missing though it cannot be null, as in a delete.
    pub(super) fn may_lack(&self, name: &str) -> bool {
        self.is_delete() && !self.target.required.iter().any(|path| leads(name, path))
    }

    /// The schema that takes `input`, and the names of its columns that `input` lacks.
    pub(super) fn fit(&mut self, input: &Columns) -> Result<(TableSchema, Vec<String>)> {
        let known = self.fields.clone();
        let absent: Vec<_> = self.absent(input).map(|field| field.name().clone()).collect();
        let mut fields = self.columns(&known, input, "")?;
        if self.base.is_none() && absent.is_empty() && fields.len() > known.len() {
            // A list that types only some of the columns does not order them.
            let order = input.list.iter().filter_map(|column| names::find(&fields, &column.spelled, 0));
            fields = order.map(|at| Arc::clone(&fields[at])).collect();
        }
        if !absent.is_empty() && !input.list.is_empty() && !self.is_delete() {
            self.notes.push(format!("the input lacks {}, which its rows leave empty", absent.join(", ")));
        }
        Ok((self.schema(&fields)?, absent))
    }

    fn schema(&self, fields: &Fields) -> Result<TableSchema> {
        let Some(base) = &self.base else {
            let mut record = avro::empty_record(self.target.table_name);
            avro::evolve(&mut record, &Fields::empty(), fields, "")?;
            let json = record.to_string();
            return self.target.schema.map_or_else(|| TableSchema::from_avro(&json), |it| it.evolved(&json));
        };
        let old = user_fields(base);
        if old == *fields {
            return Ok(base.clone());
        }
        if base.latest_schema_json().is_some() {
            return Err(Error::unsupported(format!(
                "the table keeps a history of its schema (schema-on-read), which Hoodoo cannot extend, but the write would have {}. \
                 Change the schema with ALTER TABLE first, or pass --new-columns ignore",
                self.notes.join("; ")
            )));
        }
        let mut record = serde_json::from_str(base.avro_json())?;
        avro::evolve(&mut record, &old, fields, "")?;
        base.evolved(&record.to_string())
    }

    /// `table`, with its types promoted to hold `input`, and then the columns that only `input` has.
    fn columns(&mut self, table: &Fields, input: &Columns, path: &str) -> Result<Fields> {
        let mut fields = table.to_vec();
        let (mut sightings, mut extra) = (vec![0; table.len()], Vec::new());
        for (likely, column) in input.list.iter().enumerate() {
            let Some(at) = names::find(table, &column.spelled, likely) else {
                extra.push(column);
                continue;
            };
            sightings[at] = column.sightings;
            fields[at] =
                Arc::new(self.promoted(&table[at], &column.shape, &within(path, table[at].name()))?);
        }
        for column in extra {
            // The counts prove that some record has both, or they leave open that one stands for the other.
            let rivals =
                table.iter().zip(&sightings).filter(|(_, seen)| *seen + column.sightings <= input.sightings);
            let meant =
                rivals.map(|(field, _)| field.name()).find(|name| names::look_alike(name, &column.spelled));
            fields.extend(self.added(column, meant, input, path)?.map(Arc::new));
        }
        Ok(fields.into())
    }

    fn refuse_unless_confirmed(&self, doubt: &str, input: &Columns) -> Result<()> {
        match self.new_columns {
            Some(NewColumns::Add) => Ok(()),
            _ => Err(Error::failed(format!(
                "{doubt}. It has {}. Correct the input or, if it is right, pass --new-columns add",
                listed(input)
            ))),
        }
    }

    fn added(
        &mut self,
        column: &Column,
        meant: Option<&String>,
        input: &Columns,
        path: &str,
    ) -> Result<Option<Field>> {
        let (mut field, spelled) = (column.field(), &column.spelled);
        let name = within(path, field.name());
        if matches!(column.shape, Shape::Numbers(numbers) if numbers.could_merge_keys()) && self.is_key(&name)
        {
            field.set_data_type(DataType::Utf8);
        }
        match self.new_columns {
            _ if self.is_delete() && !self.is_new => return Ok(None),
            Some(NewColumns::Ignore) if self.base.is_some() || !self.declared.is_empty() => {
                self.notes.push(format!("ignored column {name}"));
                return Ok(None);
            }
            Some(NewColumns::Refuse) if self.base.is_some() || !self.declared.is_empty() => {
                return Err(Error::failed(format!(
                    "the input has a column {name} that the schema lacks. Pass --new-columns add or --new-columns ignore"
                )));
            }
            _ => {}
        }
        // Otherwise an upsert would add the misspelt column, and wipe the real one.
        if let Some(meant) = meant {
            let meant = within(path, meant);
            let doubt =
                format!("the input lacks column {meant} and has a new one, {name}, which looks like a typo");
            self.refuse_unless_confirmed(&doubt, input)?;
        }
        let can_wait = !self.is_new || (self.is_piecemeal && !self.is_required(&name));
        if can_wait && matches!(column.shape, Shape::Unknown) {
            self.notes
                .push(format!("left out the new column {name}, which has no values to tell its type by"));
            return Ok(None);
        }
        if field.name() != spelled.trim() {
            self.notes.push(format!("named column {spelled:?} {name}, as Avro requires"));
        }
        if !self.is_new {
            self.notes.push(format!("added column {name} ({})", type_text(field.data_type())));
        }
        Ok(Some(field))
    }

    /// Only typed input promotes, and only so that no stored value changes: in text, a value that does not fit
    /// is more likely a mistake than a new type.
    fn promoted(&mut self, field: &Field, shape: &Shape, path: &str) -> Result<Field> {
        use DataType::{Float32, Float64, Int32, Int64, List, Struct};
        let old = field.data_type();
        let data_type = match (old, shape, map_value(old)) {
            (Struct(fields), Shape::Struct(columns), _) => Struct(self.columns(fields, columns, path)?),
            (List(item), Shape::List(shape), _) => List(Arc::new(self.promoted(item, shape, path)?)),
            (_, Shape::Map(shape), Some(value)) => map_of(self.promoted(value, shape, path)?),
            _ if !self.may_promote(path) => old.clone(),
            (Int32, Shape::Typed(Int64), _) => self.promote(path, old, &Int64),
            (Int32 | Float32, Shape::Typed(Float64), _) | (Int32, Shape::Typed(Float32), _) => {
                self.promote(path, old, &Float64)
            }
            _ => old.clone(),
        };
        Ok(field.clone().with_data_type(data_type))
    }

    fn may_promote(&self, path: &str) -> bool {
        let has_history = self.base.as_ref().is_some_and(|base| base.latest_schema_json().is_some());
        let is_chosen = self.is_declared(path.split('.').next().unwrap_or(path));
        !(has_history || is_chosen || self.is_delete() || self.is_required(path))
    }

    fn is_key(&self, path: &str) -> bool {
        let fields = self.target.options.get(&keys::KEY_FIELDS);
        fields.split(',').any(|key| names::folded(key) == names::folded(path))
    }

    fn is_required(&self, path: &str) -> bool {
        self.target.required.iter().any(|required| required.to_lowercase() == path.to_lowercase())
    }

    fn promote(&mut self, path: &str, old: &DataType, new: &DataType) -> DataType {
        self.notes.push(format!("promoted column {path} from {} to {}", type_text(old), type_text(new)));
        new.clone()
    }

    /// `table`, with the types and the further columns of `declared`.
    fn declare(&mut self, table: &Fields, declared: &Fields, path: &str) -> Result<Fields> {
        let mut fields = table.to_vec();
        for (likely, wanted) in declared.iter().enumerate() {
            let path = within(path, wanted.name());
            match names::find(table, wanted.name(), likely) {
                Some(at) => fields[at] = Arc::new(self.redeclared(&table[at], wanted.data_type(), &path)?),
                None => {
                    self.notes.push(format!("added column {path} ({})", type_text(wanted.data_type())));
                    // The rows that are stored have no value for it.
                    fields.push(Arc::new(Field::new(wanted.name(), wanted.data_type().clone(), true)));
                }
            }
        }
        Ok(fields.into())
    }

    /// The promotions are those that Hudi allows on write.
    fn redeclared(&mut self, field: &Field, new: &DataType, path: &str) -> Result<Field> {
        use DataType::{Binary, Float32, Float64, Int32, Int64, List, Struct, Utf8};
        let old = field.data_type();
        let refused = |why: &str| {
            let (old, new) = (type_text(old), type_text(new));
            Err(Error::usage(format!("--schema: column {path} cannot change from {old} to {new}: {why}")))
        };
        let data_type = match (old, new, map_value(old).zip(map_value(new))) {
            (Struct(fields), Struct(wanted), _) => Struct(self.declare(fields, wanted, path)?),
            (List(item), List(wanted), _) => {
                List(Arc::new(self.redeclared(item, wanted.data_type(), path)?))
            }
            (.., Some((value, wanted))) => map_of(self.redeclared(value, wanted.data_type(), path)?),
            _ if type_text(old) == type_text(new) => old.clone(),
            _ if self.is_required(path) => return refused("it is a key, partition or ordering column"),
            (Int32, Int64, _)
            | (Int32 | Int64, Float32, _)
            | (Int32 | Int64 | Float32, Float64, _)
            | (Int32 | Int64 | Float32 | Float64 | Binary, Utf8, _)
            | (Utf8, Binary, _) => self.promote(path, old, new),
            _ => return refused("Hudi has no such promotion"),
        };
        Ok(field.clone().with_data_type(data_type))
    }
}

/// Whether the dotted `path` is the top-level column `spelled`, or lies in it.
fn leads(spelled: &str, path: &str) -> bool {
    let name = names::folded(spelled);
    name == names::folded(path) || path.split_once('.').is_some_and(|(top, _)| name == names::folded(top))
}

fn lacks(name: &str, which: &str, input: &Columns) -> Error {
    Error::failed(format!("the input lacks column {name}, {which}. It has {}", listed(input)))
}

fn listed(input: &Columns) -> String {
    const MOST: usize = 20;
    let names = input.list.iter().take(MOST).map(|column| column_name(&column.spelled));
    names.chain((input.list.len() > MOST).then_some("...".into())).collect::<Vec<_>>().join(", ")
}
