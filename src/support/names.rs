//! Names, labels, taints and quantities, valid by Kubernetes' rules once parsed.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::support::error::{Error, Result, error};
use crate::support::text::serde_as_text;

macro_rules! text_type {
    ($(#[$doc:meta])* $type:ident, $what:literal, $is_valid:expr, $rule:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(Arc<str>);

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                if !$is_valid(text) {
                    return Err(error!("`{text}` is not a valid {}", $what).hint($rule));
                }
                Ok(Self(text.into()))
            }
        }

        impl std::ops::Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        serde_as_text!($type);
    };
}

const DNS_LABEL_RULE: &str =
    "use at most 63 lower-case letters, digits and `-`, with a letter or digit at each end";
const WORD_RULE: &str =
    "use at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

text_type!(
    /// Names an extension, its image and its output directory.
    ExtensionName, "extension name", is_dns_label, DNS_LABEL_RULE
);
text_type!(
    /// The key under containerd's `runtimes`, and a RuntimeClass's `handler`.
    HandlerName, "handler name", is_dns_label, DNS_LABEL_RULE
);
text_type!(
    /// Tells one pool's DaemonSet from the others of the same extension.
    InstanceName, "instance name", is_dns_label, DNS_LABEL_RULE
);
text_type!(Namespace, "namespace", is_dns_label, DNS_LABEL_RULE);
text_type!(SourceName, "source name", is_word, WORD_RULE);
text_type!(
    RuntimeClassName,
    "RuntimeClass name",
    is_dns_subdomain,
    "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end"
);
text_type!(
    /// An extension's version, as typed. It is safe in a file name, a unit and an address.
    Version, "version", is_version,
    "use at most 128 letters, digits, `.`, `-`, `_`, `+` and `~`, starting with a letter or digit"
);
text_type!(
    LabelKey,
    "label key",
    is_label_key,
    format!("write `NAME` or `DOMAIN/NAME`, with a lower-case domain; for the name, {WORD_RULE}")
);
text_type!(
    LabelValue,
    "label value",
    |text: &str| text.is_empty() || is_word(text),
    WORD_RULE
);
text_type!(
    /// An amount of a resource that is not negative.
    Quantity, "quantity", is_quantity,
    "write a number with one of Kubernetes' suffixes or none, such as `50m`, `0.5` or `30Mi`"
);

pub type Labels = BTreeMap<LabelKey, LabelValue>;

/// The domain of the labels that say which handlers a node has.
pub const LABEL_DOMAIN: &str = "runtime.feature.node.kubernetes.io";

impl LabelKey {
    /// Whether kubelet starts with this key in `--node-labels`.
    pub fn kubelet_accepts(&self) -> bool {
        const FIXED: [&str; 10] = [
            "kubernetes.io/hostname",
            "kubernetes.io/os",
            "kubernetes.io/arch",
            "beta.kubernetes.io/os",
            "beta.kubernetes.io/arch",
            "beta.kubernetes.io/instance-type",
            "topology.kubernetes.io/zone",
            "topology.kubernetes.io/region",
            "failure-domain.beta.kubernetes.io/zone",
            "failure-domain.beta.kubernetes.io/region",
        ];
        let domain = self.split_once('/').map_or("", |(domain, _)| domain);
        let within = |parent: &str| format!(".{domain}").ends_with(&format!(".{parent}"));
        !(within("kubernetes.io") || within("k8s.io"))
            || within("node.kubernetes.io")
            || within("kubelet.kubernetes.io")
            || FIXED.contains(&&**self)
    }
}

impl LabelValue {
    /// The nearest valid value: `1:2.0+dfsg` becomes `1_2.0_dfsg`.
    pub fn lossy(text: &str) -> Self {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let replaced = text.chars().map(|c| if allowed(c) { c } else { '_' });
        let cut: String = replaced.take(63).collect();
        Self(cut.trim_matches(['-', '_', '.']).into())
    }
}

/// `key[=value]:Effect`, as kubelet and kubectl take it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: LabelKey,
    pub value: LabelValue,
    pub effect: &'static str,
}

impl FromStr for Taint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (label, effect) = text.rsplit_once(':').unwrap_or((text, ""));
        let effect = ["NoSchedule", "PreferNoSchedule", "NoExecute"]
            .into_iter()
            .find(|known| known.eq_ignore_ascii_case(effect))
            .ok_or_else(|| {
                error!("the taint `{text}` has no valid effect").hint(
                    "write `KEY=VALUE:EFFECT`, with `NoSchedule`, `PreferNoSchedule` or `NoExecute`",
                )
            })?;
        let (key, value) = label.split_once('=').unwrap_or((label, ""));
        Ok(Self {
            key: key.parse()?,
            value: value.parse()?,
            effect,
        })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

serde_as_text!(Taint);

/// Letters and digits, with `inner` characters anywhere but at the ends.
fn is_joined(text: &str, inner: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || inner.contains(c))
}

fn is_word(text: &str) -> bool {
    text.len() <= 63 && is_joined(text, "-_.")
}

/// The template of a systemd unit that is an instance of one.
pub fn unit_template(unit: &str) -> Option<String> {
    let ((prefix, _), (_, suffix)) = unit.split_once('@').zip(unit.rsplit_once('.'))?;
    Some(format!("{prefix}@.{suffix}"))
}

fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_dns_subdomain(text)
}

fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253
        && !text.contains(|c: char| c.is_ascii_uppercase())
        && text.split('.').all(|part| is_joined(part, "-"))
}

fn is_version(text: &str) -> bool {
    text.len() <= 128 && is_joined(&format!("{text}0"), ".-_+~") && !text.is_empty()
}

fn is_label_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((domain, name)) => is_dns_subdomain(domain) && is_word(name),
        None => is_word(text),
    }
}

fn is_quantity(text: &str) -> bool {
    const SUFFIXES: [&str; 16] = [
        "", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei",
    ];
    let text = text.strip_prefix('+').unwrap_or(text);
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = &text[..text.len() - suffix.len()];
    let exponent = suffix.strip_prefix(['e', 'E']);
    number.parse::<f64>().is_ok()
        && (SUFFIXES.contains(&suffix)
            || exponent.is_some_and(|digits| digits.parse::<i32>().is_ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn valid<T: FromStr>(good: &[&str], bad: &[&str]) {
        for text in good {
            assert!(text.parse::<T>().is_ok(), "{text} is refused");
        }
        for text in bad {
            assert!(text.parse::<T>().is_err(), "{text} is accepted");
        }
    }

    #[test]
    fn names_follow_kubernetes() {
        let long = "a".repeat(64);
        valid::<HandlerName>(
            &["runsc", "1", "a-b", &long[1..]],
            &["", "a_b", "a.b", "A", "-a", "a-", &long],
        );
        valid::<RuntimeClassName>(&["a.b-c", &long], &["a..b", "a.", "Gvisor"]);
        valid::<LabelKey>(
            &["A_b", "example.org/A.b"],
            &["/a", "a/", "a/b/c", "Example.org/a"],
        );
        valid::<LabelValue>(&["", "1.0", "A-b_c"], &["1+2", "a b", "a,b", "_a", &long]);
        valid::<Quantity>(
            &["50m", "0.5", ".5", "30Mi", "1e3", "2E", "+1"],
            &["", "m", "30MB", "30mi", "-1", "1.2.3", "1 Gi", "1K"],
        );
        valid::<Version>(&["1.10", "v1+a~b"], &["", "../1", "1 2", ".1"]);
        valid::<Taint>(
            &["a=b:NoSchedule", "a:noexecute"],
            &["a=b", "a=b:Never", "=b:NoSchedule"],
        );
    }

    #[test]
    fn kubelet_keeps_its_own_domains() {
        for (key, accepted) in [
            ("pool", true),
            ("x-k8s.io/a", true),
            ("runtime.feature.node.kubernetes.io/runsc", true),
            ("topology.kubernetes.io/zone", true),
            ("kubernetes.io/role", false),
            ("node-role.kubernetes.io/worker", false),
            ("node-restriction.kubernetes.io/a", false),
            ("kops.k8s.io/gvisor", false),
        ] {
            assert_eq!(
                key.parse::<LabelKey>().unwrap().kubelet_accepts(),
                accepted,
                "{key}"
            );
        }
    }

    #[test]
    fn any_version_becomes_a_label_value() {
        assert_eq!(&*LabelValue::lossy("1:2.0+dfsg~"), "1_2.0_dfsg");
    }
}
