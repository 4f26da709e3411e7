//! What a table's properties and the options say about keys and partitions.

use arrow::datatypes::DataType;
use hoodoo_format::config::TableConfig;

use super::field::Field;
use super::time::{TimeRule, TimeSettings, natural_unit_and_format};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::options::keys::{self, Key};
use crate::schema::TableSchema;

const CLASS: &str = "hoodie.table.keygenerator.class";
const TYPE: &str = "hoodie.table.keygenerator.type";
const KEY_FIELDS: &str = "hoodie.table.recordkey.fields";
const PARTITION_FIELDS: &str = "hoodie.table.partition.fields";
const PACKAGE: &str = "org.apache.hudi.keygen.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Generator {
    Simple,
    Complex,
    NonPartitioned,
    Timestamp,
    Custom,
}

/// Each generator's type, and its class without `KeyGenerator`.
const GENERATORS: [(Generator, &str, &str); 5] = [
    (Generator::Simple, "SIMPLE", "Simple"),
    (Generator::Complex, "COMPLEX", "Complex"),
    (Generator::NonPartitioned, "NON_PARTITION", "Nonpartitioned"),
    (Generator::Timestamp, "TIMESTAMP", "TimestampBased"),
    (Generator::Custom, "CUSTOM", "Custom"),
];

impl Generator {
    /// From a type or a class. `None` for Spark SQL's, which wraps the one that the fields imply.
    fn parse(name: &str) -> Result<Option<Self>> {
        if name == "SPARK_SQL" || name == "org.apache.spark.sql.hudi.command.SqlKeyGenerator" {
            return Ok(None);
        }
        let class = name.strip_prefix(PACKAGE).and_then(|class| class.strip_suffix("KeyGenerator"));
        let is_named = |kind: &str, stem: &str| match class {
            Some(class) => class.strip_suffix("Avro").unwrap_or(class) == stem,
            None => name.strip_suffix("_AVRO").unwrap_or(name).eq_ignore_ascii_case(kind),
        };
        match GENERATORS.iter().find(|(_, kind, stem)| is_named(kind, stem)) {
            Some((generator, ..)) => Ok(Some(*generator)),
            None => Err(Error::unsupported(format!(
                "the key generator {name} is not supported: SIMPLE, COMPLEX, NON_PARTITION, TIMESTAMP and CUSTOM are"
            ))),
        }
    }

    fn given(options: &Options) -> Result<Option<Self>> {
        Ok(options.given(&keys::KEY_GENERATOR).map(|name| Self::parse(&name)).transpose()?.flatten())
    }

    /// Java's choice when none is named.
    fn implied(key_fields: usize, partition_fields: &[Typed<'_>]) -> Self {
        match partition_fields {
            [] => Self::NonPartitioned,
            fields if fields.iter().any(|(_, is_time)| is_time.is_some()) => Self::Custom,
            [_] if key_fields <= 1 => Self::Simple,
            _ => Self::Complex,
        }
    }
}

/// A partition field's name, and whether it is taken as a time, if that is said.
type Typed<'a> = (&'a str, Option<bool>);

fn items(list: &str) -> Vec<&str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
}

fn typed(list: &str) -> Result<Vec<Typed<'_>>> {
    let fields = items(list).into_iter().map(|item| match item.split_once(':') {
        None => Ok((item, None)),
        Some((name, kind)) if kind.eq_ignore_ascii_case("SIMPLE") => Ok((name, Some(false))),
        Some((name, kind)) if kind.eq_ignore_ascii_case("TIMESTAMP") => Ok((name, Some(true))),
        Some(_) => {
            Err(Error::usage(format!("the type in partition field {item} must be SIMPLE or TIMESTAMP")))
        }
    });
    fields.collect()
}

/// Whether the table names one of the Avro key generators, which Flink records and Spark does not.
pub(crate) fn written_by_flink(config: &TableConfig) -> bool {
    let name = config.get(CLASS).or(config.get(TYPE)).unwrap_or_default();
    name.ends_with("AvroKeyGenerator") || name.ends_with("_AVRO")
}

/// An existing table's way with keys. Where a list has several entries, only stored rows can tell.
#[derive(Debug)]
pub(super) struct Definition {
    pub(super) key_fields: Vec<Field>,
    /// Whether keys hold the fields' names.
    pub(super) namings: Vec<bool>,
    pub(super) stores_keys: bool,
    /// Each field, and whether it is taken as a time, if that is known.
    pub(super) partition_fields: Vec<(Field, Option<bool>)>,
    pub(super) hive_styles: Vec<bool>,
    pub(super) is_url_encoded: bool,
    pub(super) splits_dates: bool,
    pub(super) time: TimeSettings,
    pub(super) flink_may_have_written: bool,
    pub(super) consistent_timestamps: bool,
}

impl Definition {
    pub(super) fn of(config: &TableConfig, schema: &TableSchema, options: &Options) -> Result<Self> {
        let given_keys = options.given(&keys::KEY_FIELDS);
        let mut key_names = config.key_fields();
        if let Some(given) = &given_keys {
            same_fields("record key", &key_names, &items(given))?;
        }
        // Flink records its default key field even for a table that has no such column.
        if key_names == ["uuid"] && Field::find(schema, "uuid", "").is_err() {
            key_names.clear();
        }
        let given_partitions = options.given(&keys::PARTITION_FIELDS);
        let mut partitions = typed(config.get(PARTITION_FIELDS).unwrap_or_default())?;
        if let Some(given) = given_partitions.as_deref().map(typed).transpose()? {
            let names: Vec<_> = given.iter().map(|(name, _)| *name).collect();
            same_fields("partition", &config.partition_fields(), &names)?;
            for ((name, is_time), (_, given)) in partitions.iter_mut().zip(given) {
                *is_time = agreed(&format!("taking {name} as a time"), *is_time, given)?;
            }
        }

        let recorded = config.get(CLASS).or(config.get(TYPE)).map(Generator::parse).transpose()?.flatten();
        let named = agreed("the key generator", recorded, Generator::given(options)?)?;
        let generator = named.unwrap_or_else(|| Generator::implied(key_names.len(), &partitions));
        let partition_fields = partitions.iter().map(|&(name, is_time)| {
            let field = Field::find(schema, name, "partition")?;
            let may_be_time = natural_unit_and_format(&field.data_type).is_some() && partitions.len() == 1;
            let is_time = match generator {
                Generator::Timestamp => Some(true),
                Generator::Custom => is_time,
                // Flink chooses the timestamp generator for such a field, and some releases do not say so.
                _ if named.is_none() && may_be_time => None,
                _ => Some(false),
            };
            Ok((field, is_time))
        });

        let flag = |key: &Key<bool>| {
            let recorded = config.get(key.name()).map(|_| config.flag(key.name(), false));
            agreed(key.name(), recorded, options.given(key))
        };
        let key_fields = key_names.iter().map(|name| Field::find(schema, name, "record key"));
        Ok(Self {
            key_fields: key_fields.collect::<Result<_>>()?,
            namings: namings(config, options, key_names.len(), named),
            stores_keys: config.populates_meta_fields(),
            partition_fields: partition_fields.collect::<Result<_>>()?,
            hive_styles: match flag(&keys::HIVE_STYLE)? {
                Some(style) => vec![style],
                None if partitions.is_empty() => vec![false],
                None => vec![false, true],
            },
            is_url_encoded: flag(&keys::URL_ENCODE)?.unwrap_or(false),
            splits_dates: flag(&keys::SPLIT_DATES)?.unwrap_or(false) && partitions.len() == 1,
            time: time_settings(|key| {
                let old_name = key.name().replace("hoodie.", "hoodie.deltastreamer.");
                let recorded = config.get(key.name()).or(config.get(&old_name)).map(str::to_owned);
                let given = options.given(key);
                // Options put the names of types and units in capitals.
                let is_choice = [keys::TIME_TYPE.name(), keys::TIME_UNIT.name()].contains(&key.name());
                agreed(key.name(), recorded.map(|it| if is_choice { it.to_uppercase() } else { it }), given)
            })?,
            flink_may_have_written: recorded.is_none() || written_by_flink(config),
            consistent_timestamps: options.get(&keys::CONSISTENT_TIMESTAMPS),
        })
    }
}

/// The complex generator has named a lone key field in some releases and not in others (HUDI-7001).
fn namings(
    config: &TableConfig,
    options: &Options,
    fields: usize,
    generator: Option<Generator>,
) -> Vec<bool> {
    match (fields, generator, config.get("hoodie.table.complex.keygenerator.encoding")) {
        (1, Some(Generator::Complex), Some(encoding)) => vec![encoding != "VALUE_ONLY"],
        (1, Some(Generator::Complex), None) => {
            // Unless told otherwise, do as the releases do that write this table version by default.
            let is_named = config.version >= 9 || options.given(&keys::BARE_COMPLEX_KEY) == Some(false);
            vec![is_named, !is_named]
        }
        (1, None, _) => vec![false, true],
        _ => vec![fields > 1],
    }
}

fn time_settings(mut get: impl FnMut(&Key<String>) -> Result<Option<String>>) -> Result<TimeSettings> {
    let both_zones = get(&keys::TIME_ZONE)?;
    Ok(TimeSettings {
        kind: get(&keys::TIME_TYPE)?,
        unit: get(&keys::TIME_UNIT)?,
        input_formats: get(&keys::TIME_INPUT_FORMATS)?,
        delimiter: get(&keys::TIME_INPUT_DELIMITER)?,
        output_format: get(&keys::TIME_OUTPUT_FORMAT)?,
        input_zone: both_zones.clone().or(get(&keys::TIME_INPUT_ZONE)?),
        output_zone: both_zones.or(get(&keys::TIME_OUTPUT_ZONE)?),
    })
}

fn agreed<T: PartialEq + std::fmt::Debug>(
    what: &str,
    table: Option<T>,
    given: Option<T>,
) -> Result<Option<T>> {
    match (table, given) {
        (Some(table), Some(given)) if table != given => Err(Error::usage(format!(
            "{what} is {table:?} in this table, and cannot be changed to {given:?}"
        ))),
        (table, given) => Ok(table.or(given)),
    }
}

fn same_fields(role: &str, table: &[&str], given: &[&str]) -> Result<()> {
    let (table, given) = (table.join(","), given.join(","));
    if table.eq_ignore_ascii_case(&given) {
        return Ok(());
    }
    let has =
        if table.is_empty() { format!("no {role} fields") } else { format!("the {role} fields {table}") };
    Err(Error::usage(format!("the table has {has}, which cannot be changed to {given}")))
}

/// The entries of `hoodie.properties` that describe the keys and partitions that `options` ask for.
pub fn properties_for_new_table(
    schema: &TableSchema,
    options: &Options,
    version: u32,
) -> Result<Vec<(String, String)>> {
    let (key_list, partition_list) = (options.get(&keys::KEY_FIELDS), options.get(&keys::PARTITION_FIELDS));
    let key_fields = find_all(schema, items(&key_list), "record key")?;
    let mut partitions = typed(&partition_list)?;
    let fields = find_all(schema, partitions.iter().map(|(name, _)| *name).collect(), "partition")?;
    let generator = choose_generator(options, key_fields.len(), &mut partitions, &fields)?;

    let mut properties = Vec::new();
    let mut set = |key: &str, value: String| properties.push((key.to_owned(), value));
    for (_, kind, stem) in GENERATORS.iter().filter(|(known, ..)| *known == generator) {
        match version {
            ..8 => set(CLASS, format!("{PACKAGE}{stem}KeyGenerator")),
            _ => set(TYPE, (*kind).to_owned()),
        }
    }
    let partition_names = fields.iter().zip(&partitions).map(|(field, (_, is_time))| match is_time {
        Some(true) if generator == Generator::Custom && version >= 8 => field.exact_name() + ":TIMESTAMP",
        _ if generator == Generator::Custom && version >= 8 => field.exact_name() + ":SIMPLE",
        _ => field.exact_name(),
    });
    let key_names: Vec<_> = key_fields.iter().map(Field::exact_name).collect();
    for (key, names) in [(KEY_FIELDS, key_names), (PARTITION_FIELDS, partition_names.collect())] {
        if !names.is_empty() {
            set(key, names.join(","));
        }
    }
    for key in [keys::HIVE_STYLE, keys::URL_ENCODE] {
        set(key.name(), options.get(&key).to_string());
    }
    if options.get(&keys::SPLIT_DATES) {
        if fields.len() != 1 || options.get(&keys::HIVE_STYLE) {
            let key = keys::SPLIT_DATES.name();
            return Err(Error::usage(format!("{key} needs one partition field, and no Hive style")));
        }
        set(keys::SPLIT_DATES.name(), true.to_string());
    }
    let times = fields.iter().zip(&partitions).filter(|(_, (_, is_time))| *is_time == Some(true));
    for (key, value) in time_properties(options, &times.map(|(field, _)| field).collect::<Vec<_>>())? {
        set(key, value);
    }
    Ok(properties)
}

fn find_all(schema: &TableSchema, names: Vec<&str>, role: &str) -> Result<Vec<Field>> {
    let mut fields = Vec::<Field>::new();
    for name in names {
        let field = Field::find(schema, name, role)?;
        if fields.iter().any(|earlier| earlier.exact_name() == field.exact_name()) {
            return Err(Error::usage(format!("the {role} field {name} is named twice")));
        }
        fields.push(field);
    }
    Ok(fields)
}

/// Also settles which partition fields are taken as times.
fn choose_generator(
    options: &Options,
    key_fields: usize,
    partitions: &mut [Typed<'_>],
    fields: &[Field],
) -> Result<Generator> {
    let given = Generator::given(options)?;
    let is_typed = partitions.iter().any(|(_, is_time)| is_time.is_some());
    let has_format = options.given(&keys::TIME_OUTPUT_FORMAT).is_some();
    for ((_, is_time), field) in partitions.iter_mut().zip(fields) {
        // A folder for every instant is of no use, so a timestamp is formatted unless the options say not to.
        let looks_like_time = matches!(field.data_type, DataType::Timestamp(..))
            || (has_format && (fields.len() == 1 || field.data_type == DataType::Date32));
        match given {
            Some(Generator::Timestamp) => *is_time = Some(true),
            None | Some(Generator::Custom) if looks_like_time => *is_time = is_time.or(Some(true)),
            _ => {}
        }
    }
    let generator = given.unwrap_or(match partitions {
        [(_, Some(true))] if key_fields <= 1 && !is_typed => Generator::Timestamp,
        _ => Generator::implied(key_fields, partitions),
    });
    let needs = match generator {
        Generator::Simple | Generator::Timestamp if key_fields > 1 || fields.len() != 1 => {
            "one partition field and at most one key field"
        }
        Generator::NonPartitioned if !fields.is_empty() => "a table without partition fields",
        _ if is_typed && generator != Generator::Custom => "partition fields without types",
        _ => return Ok(generator),
    };
    Err(Error::usage(format!("the key generator {} needs {needs}", options.get(&keys::KEY_GENERATOR))))
}

/// Everything is spelled out, so that no writer falls back on the zone of its machine.
fn time_properties(options: &Options, fields: &[&Field]) -> Result<Vec<(&'static str, String)>> {
    let Some(first) = fields.first() else { return Ok(Vec::new()) };
    let mut time = time_settings(|key| Ok(options.given(key)))?;
    let natural = natural_unit_and_format(&first.data_type);
    if time.kind.is_none() && first.data_type == DataType::Utf8 {
        time.kind = Some("DATE_STRING".to_owned());
    } else if let (None, Some((unit, _))) = (&time.kind, natural) {
        (time.kind, time.unit) = (Some("SCALAR".to_owned()), Some(unit.to_owned()));
    }
    time.output_format = time.output_format.or(natural.map(|(_, format)| format.to_owned()));
    time.output_zone = time.output_zone.or(time.input_zone.clone()).or(Some("UTC".to_owned()));
    time.input_zone = time.input_zone.or(time.output_zone.clone());

    for Field { name, data_type, .. } in fields {
        let (rules, doubt) = TimeRule::readings(&time, data_type, name)?;
        if let Some(remedy) = doubt {
            return Err(Error::usage(format!("the partition field {name} is taken as a time: {remedy}")));
        } else if rules.len() > 1 || (*data_type != DataType::Utf8 && time.declared_unit().is_none()) {
            let key = keys::TIME_TYPE.name();
            return Err(Error::usage(format!(
                "{key} does not fit the partition field {name}, a {data_type}"
            )));
        }
    }
    let properties = [
        (keys::TIME_TYPE, time.kind),
        (keys::TIME_UNIT, time.unit),
        (keys::TIME_INPUT_FORMATS, time.input_formats),
        (keys::TIME_INPUT_DELIMITER, time.delimiter),
        (keys::TIME_OUTPUT_FORMAT, time.output_format),
        (keys::TIME_INPUT_ZONE, time.input_zone),
        (keys::TIME_OUTPUT_ZONE, time.output_zone),
    ];
    Ok(properties.into_iter().filter_map(|(key, value)| Some((key.name(), value?))).collect())
}
