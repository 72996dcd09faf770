//! runsc's flags, and the values that each takes.

use super::shape::{FALSE_WORDS, TRUE_WORDS};
use crate::support::text;

#[derive(Clone, Copy)]
pub enum Value {
    Boolean,
    Integer,
    OneOf(&'static str),
    Overlay,
    Text,
}

/// The kind of value, and the flags that take it.
const FLAGS: &[(Value, &str)] = &[
    (Value::OneOf("systrap kvm ptrace auto"), "platform"),
    (Value::OneOf("sandbox host none plugin"), "network"),
    (
        Value::OneOf("exclusive shared"),
        "file-access file-access-mounts",
    ),
    (Value::OneOf("none open create all"), "host-uds"),
    (Value::OneOf("none open"), "host-fifo"),
    (
        Value::OneOf("text json json-k8s"),
        "debug-log-format log-format",
    ),
    (Value::OneOf("log logwarning panic"), "watchdog-action"),
    (
        Value::OneOf("check check_mandatory ignore adjust enforce"),
        "host-settings",
    ),
    (Value::OneOf("fifo none tbf"), "qdisc"),
    (
        Value::OneOf("emulated-only prefer-emulated passthrough"),
        "character-device-policy",
    ),
    (Value::Overlay, "overlay2"),
    (
        Value::Boolean,
        "allow-connected-on-save allow-flag-override allow-live-tcp-migration \
         allow-packet-socket-write allow-rootfs-tar-annotation allow-suid alsologtostderr \
         app-huge-pages buffer-pooling cgroupfs cpu-num-from-quota debug debug-to-user-log directfs \
         enable-core-tags EXPERIMENTAL-xdp-need-wakeup fsgofer-host-uds gso gvisor-marker-file \
         ignore-cgroups iouring kvm-use-cpu-nums log-packets net-disconnect-ok net-raw nvproxy \
         nvproxy-allow-unsupported-driver nvproxy-docker oci-seccomp overlay \
         pause-external-networking profile rdmaproxy reproduce-nat reproduce-nftables rootless \
         rx-checksum-offload software-gso strace strace-event systemd-cgroup \
         systrap-disable-fast-path systrap-disable-syscall-patching TESTONLY-unsafe-nonroot \
         tpuproxy tx-checksum-offload",
    ),
    (
        Value::Integer,
        "dcache fdlimit network-processors-per-channel num-network-channels panic-signal \
         profiling-metrics-rate-us qdisc-tbf-burst qdisc-tbf-rate strace-log-size",
    ),
    (
        Value::Text,
        "control-rpc-stop-timeout coverage-report cuda-checkpoint-path debug-command debug-log \
         EXPERIMENTAL-xdp final-metrics-log gofer-network-namespace gvisor-gro in-sandbox-cgroup log \
         metric-server network-proxy-path nvproxy-allowed-driver-capabilities \
         nvproxy-driver-version override-procs panic-log pcap-log platform_device_path \
         pod-init-config profile-block profile-cpu profile-gc-interval profile-heap profile-mutex \
         profiling-metrics profiling-metrics-log ref-leak-mode restore-spec-validation root \
         shared-root sidecar-release-enforcement-policy sidecar-usage-policy \
         signal-unkillable-policy strace-syscalls trace traceback",
    ),
];

pub fn flags() -> impl Iterator<Item = (&'static str, Value)> {
    FLAGS
        .iter()
        .flat_map(|(value, names)| names.split(' ').map(|name| (name, *value)))
}

/// A recipe may spell a boolean or a fixed word in ways that runsc does not take.
pub(super) fn respell(flag: &str, text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    match flags().find(|(name, _)| *name == flag) {
        Some((_, Value::Boolean)) if TRUE_WORDS.contains(&&*lower) => "true".to_owned(),
        Some((_, Value::Boolean)) if FALSE_WORDS.contains(&&*lower) => "false".to_owned(),
        Some((_, kind @ Value::OneOf(_))) if kind.refusal(&lower).is_none() => lower,
        _ => text.to_owned(),
    }
}

impl Value {
    /// What to write instead, if runsc refuses `text`.
    pub fn refusal(self, text: &str) -> Option<String> {
        let one_of = |words: &str| words.split(' ').any(|word| word == text);
        let (is_valid, advice) = match self {
            Self::Boolean => (
                is_true(text) || one_of("false False FALSE f F 0"),
                "use `true` or `false`".to_owned(),
            ),
            Self::Integer => (
                is_integer(text),
                "use a whole number, with no unit".to_owned(),
            ),
            Self::OneOf(words) => (
                one_of(words),
                format!("use one of {}", text::list(words.split(' '))),
            ),
            Self::Overlay => (
                is_overlay(text),
                "use `none`, or `root:` or `all:` and then `memory`, `self` or `dir=/PATH`"
                    .to_owned(),
            ),
            Self::Text => return None,
        };
        (!is_valid).then_some(advice)
    }
}

pub fn is_true(text: &str) -> bool {
    matches!(text, "true" | "True" | "TRUE" | "t" | "T" | "1")
}

/// Whether Go would read `text` as an integer, which allows a prefix such as `0x`.
fn is_integer(text: &str) -> bool {
    let digits = text
        .strip_prefix(['-', '+'])
        .unwrap_or(text)
        .replace('_', "");
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("", 10)].into_iter();
    prefixed
        .filter_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)))
        .any(|(digits, radix)| u64::from_str_radix(digits, radix).is_ok())
}

fn is_overlay(text: &str) -> bool {
    let Some(("root" | "all", rest)) = text.split_once(':') else {
        return text == "none";
    };
    let mut parts = rest.split(',');
    let is_medium =
        |medium: &str| matches!(medium, "memory" | "self") || medium.starts_with("dir=/");
    parts.next().is_some_and(is_medium) && parts.all(|option| option.contains('='))
}
