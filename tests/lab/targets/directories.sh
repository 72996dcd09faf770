# shellcheck shell=bash
# Stand-ins for the systems that read a directory of drop-ins. Each has an extension of its name.
options() { cri status | json "j['config']['containerd']['runtimes']['$1']['options']"; }
journal() { journalctl --sync && journalctl -q -o cat; }
ours() { find /etc/k0s /etc/crio /var/lib/rancher /srv /run/containerd -name '*nodegraft-*' 2>/dev/null | sort | xargs; }

# start UNIT COMMAND: as the node's one runtime.
start() {
  printf '[Service]\nExecStart=%s\nDelegate=yes\n' "$2" >"/etc/systemd/system/$1.service"
  systemctl daemon-reload
  # shellcheck disable=SC2064 # the name is gone by then
  trap "systemctl stop $1" EXIT
  systemctl start "$1"
}

restart() {
  systemctl reset-failed
  systemctl restart "$1"
  cri wait
}

# is_wired EXTENSION DRIVER
is_wired() {
  cri wait
  equal "$(cri handlers)" 'mine runc runsc'
  equal "$(options runsc | json 'j["ConfigPath"]')" "/usr/lib/nodegraft/v1/$1/runsc.$2.toml"
  equal "$(options mine | json '"systemd" if j["SystemdCgroup"] else "cgroupfs"')" "$2"
  equal "$(cri status | json 'j["config"].get("maxContainerLogSize") or j["config"]["maxContainerLogLineSize"]')" 4096
}

k3s_imports_it_and_removal_undoes_that() {
  merge_only k3s
  start k3s-agent '/job/k3s agent'
  is_wired k3s "$rancher_driver"
  equal "$(cri status | json 'j["config"]["enableUnprivilegedPorts"]')" false
  restart k3s-agent
  is_wired k3s "$rancher_driver"
  systemd-sysext unmerge
  systemctl daemon-reload
  restart k3s-agent
  equal "$(cri handlers)" runc
  equal "$(ours)" ''
}

k3s_follows_its_data_directory_and_driver_and_keeps_a_file_of_the_nodes() {
  local directory=/srv/k3s/agent/etc/containerd/config-v3.toml.d
  merge_only k3s
  mkdir -p $directory
  cat >$directory/50-own.toml <<'TOML'
[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
SystemdCgroup = false
TOML
  start k3s '/job/k3s server --data-dir /srv/k3s'
  is_wired k3s cgroupfs
  echo '# mine' >$directory/99-nodegraft-k3s.toml
  restart k3s
  contains "$(journal)" "99-nodegraft-k3s.toml is not nodegraft's"
  systemctl stop k3s
  equal "$(cat $directory/99-nodegraft-k3s.toml)" '# mine'
  rm -r /srv/k3s
}

rke2_imports_it_or_is_said_to_be_too_old() {
  merge_only rke2
  start rke2-server '/job/rke2 server'
  is_wired rke2 "$rancher_driver"
  lacks "$(journal)" 'imports no drop-ins'
  touch /run/too-old
  restart rke2-server
  restart rke2-server
  contains "$(journal)" 'imports no drop-ins'
}

# k0s_reads_its_own_schema VERSION
k0s_reads_its_own_schema() {
  merge_only k0s
  echo "$1" >/run/k0s-version
  start k0sworker '/job/k0s worker'
  is_wired k0s cgroupfs
  echo unknown >/run/k0s-version
  restart k0sworker
  equal "$(cri handlers)" runc
  contains "$(journal)" 'cannot tell the version of k0s'
}

crio_is_given_its_file() {
  merge_only crio
  mkdir -p /etc/crio/crio.conf.d
  cat >/etc/crio/crio.conf.d/10-crio.conf <<'TOML'
[crio.runtime]
cgroup_manager = "cgroupfs"
[crio.runtime.runtimes.crun]
monitor_path = "/usr/bin/crio-conmon"
TOML
  start crio '/bin/sleep infinity'
  local merged
  merged=$(python3 -IS /job/merge.py /etc/crio/crio.conf.d/*)
  contains "$merged" '"runtime_config_path" = "/usr/lib/nodegraft/v1/crio/runsc.cgroupfs.toml"'
  equal "$(grep -c /usr/bin/crio-conmon <<<"$merged")" 2
  grep -qx 'grouping = true' /run/containerd/runsc/config.toml
  systemctl stop crio
  eventually 10 test ! -e /run/nodegraft-sweep
  equal "$(ls -A /etc/crio/crio.conf.d)" 10-crio.conf
  equal "$(ls -A /run/containerd/runsc)" ''

  sed -i /monitor_path/d /etc/crio/crio.conf.d/10-crio.conf
  start crio '/bin/sleep infinity'
  equal "$(ls -A /etc/crio/crio.conf.d)" 10-crio.conf
  systemctl stop crio
}

# talos_merges_its_part SCHEMA PLUGIN
talos_merges_its_part() {
  systemd-sysext unmerge
  cp -r "/job/talos$1/rootfs/usr/local" /usr
  echo "version = $1" >/run/00-base.part
  printf '[plugins."io.containerd.%s".containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"\n' "$2" >>/run/00-base.part
  python3 -IS /job/merge.py /run/00-base.part "/job/talos$1"/rootfs/etc/cri/conf.d/*.part >/run/cri.toml
  start cri '/usr/bin/containerd --config /run/cri.toml'
  cri wait
  equal "$(cri handlers)" 'mine runc runsc'
  grep -q 'binary_name = "/usr/local/bin/runsc"' "$(options runsc | json 'j["ConfigPath"]')"
  test -x "$(cri status | json 'j["config"]["containerd"]["runtimes"]["runsc"]["runtimePath"]')"
}

systemctl stop containerd
chmod +x /job/k3s /job/k0s
ln -s k3s /job/rke2
# k3s's own rule, which a container may not meet.
rancher_driver=cgroupfs
if grep -qsw cpuset /sys/fs/cgroup/cgroup.controllers || [[ -d /sys/fs/cgroup/cpuset ]]; then rancher_driver=systemd; fi
if [[ $(containerd --version) == *\ 1.* ]]; then
  check 'k0s 1.35' k0s_reads_its_own_schema v1.35.2+k0s.0
  check 'Talos 1.7' talos_merges_its_part 2 grpc.v1.cri
else
  for case in k3s_imports_it_and_removal_undoes_that k3s_follows_its_data_directory_and_driver_and_keeps_a_file_of_the_nodes \
    rke2_imports_it_or_is_said_to_be_too_old crio_is_given_its_file; do
    check "${case//_/ }" "$case"
  done
  check 'k0s 1.36' k0s_reads_its_own_schema v1.36.0+k0s.0
  check 'Talos 1.8' talos_merges_its_part 3 cri.v1.runtime
fi
