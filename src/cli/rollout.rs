//! The flags of `nodegraft publish` that shape the DaemonSet.

use std::num::NonZeroU16;
use std::str::FromStr;

use crate::deliver::rollout::Options;
use crate::support::error::{Error, Result, error};
use crate::support::names::{InstanceName, LabelKey, LabelValue, Labels, Namespace};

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

    /// Give the pool a DaemonSet and files of its own, so that each pool can run its own version
    #[arg(long, value_name = "NAME", requires = "image", value_parser = parse::<InstanceName>)]
    instance: Option<InstanceName>,

    /// The namespace of the DaemonSet, which must exist and allow privileged pods
    #[arg(
        long,
        value_name = "NS",
        default_value = "kube-system",
        requires = "image"
    )]
    #[arg(value_parser = parse::<Namespace>)]
    namespace: Namespace,

    /// Also evict pods that have no controller or have an emptyDir, which `kubectl drain` refuses
    #[arg(long, requires = "image")]
    evict_all: bool,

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
        let mut given = self.pool.iter();
        if let Some((key, _)) = given.find(|(key, value)| pool.get(key) != Some(value)) {
            return Err(
                error!("`--pool` gives `{key}` two values, and no node has both")
                    .hint("give the nodes of both pools a label in common, and name that"),
            );
        }
        Ok(Options {
            pool,
            instance: self.instance.clone(),
            namespace: self.namespace.clone(),
            evict_all: self.evict_all,
            at_once: self.at_once,
        })
    }
}

fn parse<T: FromStr<Err = Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: Error| error.to_string())
}

fn label(text: &str) -> Result<(LabelKey, LabelValue)> {
    let (key, value) = text
        .split_once('=')
        .ok_or_else(|| error!("it has no `=`"))?;
    Ok((key.trim().parse()?, value.trim().parse()?))
}
