//! runsc's flags. It reads them only when a pod starts, and one bad flag fails every pod.

use super::{Findings, Subject, gvisor};
use crate::error::{Result, error};
use crate::text;

#[derive(Clone, Copy)]
enum Value {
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

fn flags() -> impl Iterator<Item = (&'static str, Value)> {
    (FLAGS.iter()).flat_map(|(value, names)| names.split(' ').map(|name| (name, *value)))
}

impl Value {
    /// What to write instead, if runsc refuses `text`.
    fn refusal(self, text: &str) -> Option<String> {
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

fn is_true(text: &str) -> bool {
    matches!(text, "true" | "True" | "TRUE" | "t" | "T" | "1")
}

/// As Go reads one, so also with a prefix such as `0x`.
fn is_integer(text: &str) -> bool {
    let digits = text
        .strip_prefix(['-', '+'])
        .unwrap_or(text)
        .replace('_', "");
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("", 10)].into_iter();
    (prefixed.filter_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix))))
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

pub fn unknown_runsc_flag(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let names = || flags().map(|(name, _)| name);
    for (name, value) in gvisor::handlers(subject.recipe).flat_map(|handler| &handler.flags) {
        if !names().any(|known| known == name) {
            let hint = match text::nearest(name, names()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => "see whether `runsc flags` of your release lists it".to_owned(),
            };
            let finding =
                error!("`{name}` is not a known runsc flag; if runsc lacks it, every pod fails");
            findings.add(finding.at(&value.at).hint(hint));
        }
    }
    Ok(())
}

pub fn bad_runsc_flag(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    for handler in gvisor::handlers(subject.recipe) {
        let other = |name: &str| handler.flags.get(name).map(|value| value.as_str());
        for (name, value) in &handler.flags {
            let kind = flags().find(|(known, _)| known == name);
            let hint = match (name.as_str(), value.as_str()) {
                ("file-access", "shared") if other("overlay2") != Some("none") => {
                    Some("it needs `overlay2: none` beside it".to_owned())
                }
                ("overlay", on) if is_true(on) && other("overlay2") != Some("none") => {
                    Some("write `overlay2: all:memory` in its place".to_owned())
                }
                ("fsgofer-host-uds", on)
                    if is_true(on) && other("host-uds").is_some_and(|it| it != "none") =>
                {
                    Some("keep `host-uds` alone".to_owned())
                }
                ("pause-external-networking", on)
                    if is_true(on) && other("network").is_some_and(|it| it != "sandbox") =>
                {
                    Some("it needs `network: sandbox`".to_owned())
                }
                ("profile-block" | "profile-cpu" | "profile-heap" | "profile-mutex", file)
                    if !file.is_empty() && !other("profile").is_some_and(is_true) =>
                {
                    Some("it needs `profile: true` beside it".to_owned())
                }
                ("num-network-channels", count) if count.parse().is_ok_and(|it: i64| it < 1) => {
                    Some("use 1 or more".to_owned())
                }
                ("qdisc", "tbf")
                    if other("qdisc-tbf-rate")
                        .and(other("qdisc-tbf-burst"))
                        .is_none() =>
                {
                    Some("it needs `qdisc-tbf-rate` and `qdisc-tbf-burst` beside it".to_owned())
                }
                _ => kind.and_then(|(_, kind)| kind.refusal(value)),
            };
            if let Some(hint) = hint {
                let finding = error!("runsc refuses `{}` for the flag `{name}`", value.value);
                findings.add(finding.at(&value.at).hint(hint));
            }
        }
    }
    Ok(())
}
