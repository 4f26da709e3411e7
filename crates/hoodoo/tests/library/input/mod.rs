//! Reading input for a write.

mod bad_records;
mod evolution;
mod inference;
mod saved_files;
mod sources;
mod typed;

use std::path::{Path, PathBuf};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use hoodoo::input::{Input, InputSettings, Rejects, Target};
use hoodoo::schema::TableSchema;
use hoodoo::{Options, Result};
use tempfile::TempDir;

/// An input and its table, in a folder of their own.
struct Case {
    folder: TempDir,
    paths: Vec<PathBuf>,
    settings: InputSettings,
    table: Option<TableSchema>,
    required: Vec<String>,
    only: Option<Vec<String>>,
    options: Options,
}

struct Loaded {
    schema: TableSchema,
    batches: Vec<RecordBatch>,
    notes: Vec<String>,
    rejects: Rejects,
}

fn case() -> Case {
    Case {
        folder: TempDir::new().unwrap(),
        paths: Vec::new(),
        settings: InputSettings::default(),
        table: None,
        required: Vec::new(),
        only: None,
        options: Options::default().with("hoodoo.threads", "3").unwrap(),
    }
}

fn csv(text: impl AsRef<[u8]>) -> Case {
    case().file("in.csv", text)
}

fn json(text: impl AsRef<[u8]>) -> Case {
    case().file("in.json", text)
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

fn parquet(rows: &RecordBatch, group_rows: usize) -> Vec<u8> {
    let properties =
        parquet::file::properties::WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

impl Case {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file without making it an input.
    fn put(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
        self
    }

    fn input(mut self, name: &str) -> Self {
        self.paths.push(self.path(name));
        self
    }

    fn file(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.put(name, bytes).input(name)
    }

    fn set(mut self, change: impl FnOnce(&mut InputSettings)) -> Self {
        change(&mut self.settings);
        self
    }

    fn schema(self, schema: &str) -> Self {
        self.set(|settings| settings.schema = Some(schema.to_owned()))
    }

    /// An existing table, with the columns of a list or an Avro schema.
    fn table(self, columns: &str) -> Self {
        Self { table: Some(csv("").schema(columns).load().schema), ..self }
    }

    fn key(mut self, column: &str) -> Self {
        self.required.push(column.to_owned());
        self
    }

    fn ignoring_failures(mut self) -> Self {
        self.options.set("write.ignore.failed", "true").unwrap();
        self.settings.rejects = Some(self.path("rejects.jsonl"));
        self
    }

    /// The budget is so small that a megabyte of text makes dozens of tasks.
    fn target(&self) -> Target<'_> {
        let Self { table, required, only, options, .. } = self;
        Target {
            table_name: "trips",
            schema: table.as_ref(),
            required,
            only: only.as_deref(),
            options,
            memory_bytes: 1 << 20,
        }
    }

    fn files(&self) -> Input {
        Input::files(self.paths.clone(), self.settings.clone())
    }

    fn read(&self, input: Input) -> Result<Loaded> {
        let opened = input.open(&self.target())?;
        let batches = opened.batches.map(|batch| Ok(batch?.rows)).collect::<Result<_>>()?;
        apache_avro::Schema::parse_str(&opened.schema.avro_json().replace(|it: char| !it.is_ascii(), "x"))
            .unwrap();
        Ok(Loaded { schema: opened.schema, batches, notes: opened.notes, rejects: opened.rejects })
    }

    fn read_batch(&self, rows: RecordBatch) -> Result<Loaded> {
        let reader = arrow::array::RecordBatchIterator::new([Ok(rows.clone())], rows.schema());
        self.read(Input::batches(reader).with_settings(self.settings.clone()))
    }

    #[track_caller]
    fn load(&self) -> Loaded {
        self.read(self.files()).unwrap()
    }

    #[track_caller]
    fn fails_with(&self, expected: &str) {
        assert_fails(self.read(self.files()), expected);
    }
}

#[track_caller]
fn assert_fails(outcome: Result<Loaded>, expected: &str) {
    match outcome {
        Ok(loaded) => {
            panic!("it loaded as {} {:?}, and did not say {expected:?}", loaded.types(), loaded.rows())
        }
        Err(error) => assert!(error.to_string().contains(expected), "{error}\ndoes not say\n{expected}"),
    }
}

impl Loaded {
    fn types(&self) -> String {
        let schema = self.schema.file_schema();
        let fields = schema.fields().iter().skip(self.schema.meta_columns());
        fields
            .map(|field| format!("{} {}", field.name(), type_text(field.data_type())))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Each row's values, between bars.
    fn rows(&self) -> Vec<String> {
        let Some(first) = self.batches.first() else { return Vec::new() };
        let all = concat_batches(first.schema_ref(), &self.batches).unwrap();
        let options = FormatOptions::new().with_null("~");
        let columns: Vec<_> =
            all.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()).collect();
        let row =
            |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
        (0..all.column(0).len()).map(row).collect()
    }

    #[track_caller]
    fn is(&self, types: &str, rows: &[&str]) {
        assert_eq!(
            (self.types().as_str(), self.rows()),
            (types, rows.iter().map(|&row| row.to_owned()).collect())
        );
    }

    fn rejected(&self) -> Vec<serde_json::Value> {
        let text = std::fs::read_to_string(self.rejects.file().as_deref().unwrap_or(Path::new(""))).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn type_text(data_type: &DataType) -> String {
    match data_type {
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|field| format!("{} {}", field.name(), type_text(field.data_type())));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        DataType::List(item) => format!("[{}]", type_text(item.data_type())),
        DataType::Map(entry, _) => format!("Map{}", type_text(entry.data_type())),
        DataType::Timestamp(_, zone) => if zone.is_some() { "Instant" } else { "Local" }.to_owned(),
        flat => flat.to_string(),
    }
}
