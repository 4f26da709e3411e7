//! One module for each command: its `Args`, and `run` to carry them out.

use hoodoo::Result;

use crate::common::Common;

macro_rules! commands {
    ($($variant:ident => $module:ident,)+) => {
        /// The help of each command is the comment on its `Args`.
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($variant(Box<$module::Args>),)+
        }

        impl Command {
            pub fn run(self, common: &Common) -> Result<()> {
                match self {
                    $(Self::$variant(args) => $module::run(*args, common),)+
                }
            }
        }
    };
}

mod archive;
mod clean;
pub mod cluster;
mod compact;
mod completions;
mod consumers;
mod demo;
mod ingest;
mod inspect;
mod maintain;
mod read;
mod restore;
mod rollback;
mod savepoint;
mod stream;
mod timeline;
mod verify;
mod write;

commands! {
    Demo => demo,
    Write => write,
    Ingest => ingest,
    Read => read,
    Stream => stream,
    Consumers => consumers,
    Cluster => cluster,
    Compact => compact,
    Clean => clean,
    Archive => archive,
    Maintain => maintain,
    Rollback => rollback,
    Savepoint => savepoint,
    Restore => restore,
    Inspect => inspect,
    Timeline => timeline,
    Verify => verify,
    Completions => completions,
}
