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

pub mod cluster;
mod compact;
mod read;
mod timeline;
mod verify;

commands! {
    Cluster => cluster,
    Compact => compact,
    Read => read,
    Timeline => timeline,
    Verify => verify,
}
