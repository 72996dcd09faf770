# shellcheck shell=bash
# For jobs that run pods in the VM: source /job/lab/pods.sh

# use_systemd_cgroups: restarts containerd as kubeadm's guide configures it. Debian's own file means cgroupfs.
use_systemd_cgroups() {
  cat /etc/containerd/config.toml - >/run/systemd-cgroups.toml <<'TOML'
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
TOML
  mount --bind /run/systemd-cgroups.toml /etc/containerd/config.toml
  restart_containerd
}

# cgroup_of PID: its path below /sys/fs/cgroup.
cgroup_of() { sed -n 's/^0:://p' "/proc/$1/cgroup"; }

# gvisor_is_in CGROUP: the node's one gVisor sandbox, which holds all of a pod's processes, is below this cgroup.
gvisor_is_in() { contains "^$(cgroup_of "$(pgrep -f '^runsc-sandbox')")" "^$1/"; }

# no_process PATTERN: no command line matches. Prints those that do.
no_process() { ! pgrep -af "$1"; }
