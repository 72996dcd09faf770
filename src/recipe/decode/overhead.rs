//! A RuntimeClass's overhead, validated against Kubernetes' rules for a container's limits.

use std::collections::BTreeMap;

use crate::recipe::findings::{Findings, suggestion};
use crate::recipe::node::YamlNode;
use crate::support::error::{Context, Result, error};
use crate::support::names::{LabelKey, Quantity};

const STANDARD: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

pub fn overhead(class: &YamlNode, findings: &mut Findings) -> BTreeMap<LabelKey, Quantity> {
    let mut overhead = BTreeMap::new();
    let has_cpu_or_memory = class
        .entries_of("overhead")
        .any(|(name, _)| matches!(name, "cpu" | "memory"));
    for (name, entry) in class.entries_of("overhead") {
        let resource = findings.keep(resource(name, has_cpu_or_memory).at(&entry.key_at));
        let quantity = findings.keep(entry.node.parse::<Quantity>());
        let (Some((resource, step)), Some(quantity)) = (resource, quantity) else {
            continue;
        };
        if let Some(step) = step
            && amount(&quantity) % amount(&step) != 0.0
        {
            let error = error!("the amount of `{name}` must be a multiple of {step}");
            findings.add(error.at(&entry.node.at));
        }
        overhead.insert(resource, quantity);
    }
    overhead
}

/// The resource, and the quantity that its amounts must be a multiple of, if there is one.
fn resource(name: &str, has_cpu_or_memory: bool) -> Result<(LabelKey, Option<Quantity>)> {
    let step = match name.strip_prefix("hugepages-") {
        _ if STANDARD.contains(&name) || name.contains("kubernetes.io/") => None,
        _ if name.contains('/') && !name.starts_with("requests.") => Some("1".parse()?),
        Some(size) if has_cpu_or_memory => Some(size.parse()?),
        Some(_) => {
            return Err(
                error!("Kubernetes takes `{name}` only beside `cpu` or `memory`")
                    .hint("add one of them"),
            );
        }
        None => {
            return Err(error!("Kubernetes has no resource `{name}`").hint(format!(
                "{} (`hugepages-SIZE` and `DOMAIN/NAME` are resources too)",
                suggestion(name, &STANDARD)
            )));
        }
    };
    Ok((name.parse()?, step))
}

fn amount(quantity: &Quantity) -> f64 {
    if let Ok(number) = quantity.parse() {
        return number;
    }
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let suffix = quantity.strip_prefix(number).unwrap_or_default();
    let power = |prefixes: &str, prefix| prefixes.find(prefix).map_or(0, |index| index as i32);
    let scaled = match suffix.strip_suffix('i') {
        Some(prefix) => number
            .parse()
            .map(|number: f64| number * 1024f64.powi(power(" KMGTPE", prefix))),
        // The number is scaled as text, because `2000 * 0.001` need not be whole in binary.
        None => format!("{number}e{}", 3 * (power("num kMGTPE", suffix) - 3)).parse(),
    };
    scaled.unwrap_or(f64::NAN)
}
