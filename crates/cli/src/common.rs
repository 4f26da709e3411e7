//! The flags that every command takes.

use std::path::PathBuf;

use hoodoo::options::keys;
use hoodoo::{Context, Options, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// Set an option by its Hudi name (see docs/options.md)
    #[arg(short, long = "option", alias = "hoodie-conf", global = true, value_name = "KEY=VALUE", value_parser = option)]
    options: Vec<(String, String)>,
    /// An option of the object store under any of object_store's names, for the Python package
    #[arg(long = "storage-option", global = true, hide = true, value_parser = pair)]
    storage_options: Vec<(String, String)>,
    /// Read options from a Java properties file
    #[arg(long, global = true, value_name = "FILE")]
    props: Vec<PathBuf>,
    /// Cap the process's memory, as in 512MiB [default: half of the machine's or container's]
    #[arg(long, global = true, value_name = "SIZE")]
    memory: Option<String>,
    /// Work on this many threads [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<usize>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Common {
    /// The options from files, then `-o`, then flags.
    pub fn options(&self) -> Result<Options> {
        self.options_over(Options::default())
    }

    /// The same, starting from other defaults.
    pub fn options_over(&self, mut options: Options) -> Result<Options> {
        self.props.iter().try_for_each(|file| options.load(file))?;
        self.options.iter().try_for_each(|(key, value)| options.set(key, value))?;
        self.storage_options.iter().try_for_each(|(key, value)| options.set_storage(key, value))?;
        if let Some(size) = &self.memory {
            options.set(keys::MEMORY.name(), size).context(|| "--memory")?;
        }
        if let Some(count) = self.threads {
            options.set(keys::THREADS.name(), &count.to_string())?;
        }
        crate::allocator::keep_within(options.memory_cap());
        Ok(options)
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

/// In many programs `-o` names the output.
fn option(text: &str) -> Result<(String, String), &'static str> {
    pair(text).map_err(|_| "expected KEY=VALUE; to write rows to a file, use --output")
}
