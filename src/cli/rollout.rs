//! The flags of `nodegraft publish` that shape the DaemonSet.

use std::num::NonZeroU16;

use crate::deliver::rollout::Options;
use crate::support::error::{Result, error};
use crate::support::names::{LabelKey, LabelValue, Labels};

#[derive(clap::Args)]
pub struct Flags {
    /// Keep the DaemonSet to nodes with this label; repeatable
    #[arg(
        long,
        value_name = "KEY=VALUE",
        requires = "image",
        value_delimiter = ','
    )]
    #[arg(value_parser = |text: &str| label(text).map_err(|error| error.to_string()))]
    pool: Vec<(LabelKey, LabelValue)>,

    /// How many nodes the DaemonSet changes at a time
    #[arg(long, value_name = "N", default_value = "2", requires = "image")]
    at_once: NonZeroU16,

    /// Push the DaemonSet's image to the repository of --image
    #[arg(long, requires = "image")]
    pub push_image: bool,
}

impl Flags {
    pub fn options(&self) -> Result<Options> {
        let pool: Labels = self.pool.iter().cloned().collect();
        if let Some((key, _)) = self.pool.iter().find(|(key, it)| pool.get(key) != Some(it)) {
            return Err(
                error!("`--pool` gives `{key}` two values, and no node has both")
                    .hint("give the nodes of both pools a label in common, and name that"),
            );
        }
        let at_once = self.at_once;
        Ok(Options { pool, at_once })
    }
}

fn label(text: &str) -> Result<(LabelKey, LabelValue)> {
    let (key, value) = text
        .split_once('=')
        .ok_or_else(|| error!("it has no `=`"))?;
    Ok((key.trim().parse()?, value.trim().parse()?))
}
