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

# gvisor_is_in CGROUP: there is a gVisor sandbox, and all sandboxes and gofers are below this cgroup.
gvisor_is_in() {
  local sandboxes gofers pid
  sandboxes=$(pgrep -f '^runsc-sandbox')
  gofers=$(pgrep -f '^runsc-gofer')
  for pid in $sandboxes $gofers; do contains "^$(cgroup_of "$pid")" "^$1/"; done
}

# no_process PATTERN: no command line matches. Prints those that do.
no_process() { ! pgrep -af "$1"; }
