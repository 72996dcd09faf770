# shellcheck shell=bash
# A read-only node with Node Feature Discovery, on which a runc pod runs throughout.
# shellcheck source=../node/pods.sh
source /job/lab/pods.sh
features=/etc/kubernetes/node-feature-discovery/features.d
label=runtime.feature.node.kubernetes.io/runsc=true

start_pod() { cri run "$1" "$2" "echo $1 >/token; exec sleep 3600" --cgroup-parent "kubepods-$1.slice"; }

# runs VERSION
runs() {
  cmp /var/lib/extensions/gvisor.raw "/job/out/$1/gvisor/amd64/gvisor.raw"
  grep -q "\"version\": \"$1\"" /usr/lib/nodegraft/v1/gvisor/manifest.json
  grep -x $label $features/nodegraft-gvisor
}

the_install_is_proven() {
  contains "$(nodegraft node install /job/out/1/gvisor 2>&1)" "the handler runsc is proven"
  runs 1
}

a_good_upgrade_is_proven() {
  contains "$(sh /job/out/2/gvisor/install/install.sh 2>&1)" "the handler runsc is proven"
  runs 2
}

a_broken_upgrade_is_undone_and_names_the_flag() {
  refused "flag provided but not defined: -no-such-flag" install /job/out/bad/gvisor
  runs 2
  equal "$(reported 'j["extensions"][0]["handlers"][0]["proof"]')" proven
}

a_rollback_runs_a_gvisor_pod_on_the_old_version() {
  nodegraft node rollback gvisor
  runs 1
  equal "$(cri pods)$(find /sys/fs/cgroup -name '*nodegraft_probe*')" "plain - ready"
  start_pod boxed runsc
  contains "$(cri exec boxed dmesg)" "Starting gVisor"
  refused "lab/boxed (runsc)" remove gvisor
  cri rm boxed
}

the_removal_restores_the_node() {
  nodegraft node remove gvisor
  equal "$(configuration)" "$original"
  equal "$(traces)" "$untouched"
  equal "$(findmnt /usr)" ""
}

mount -t tmpfs tmpfs $features
use_systemd_cgroups
load-images
start_pod plain ""
original=$(configuration) untouched=$(traces) sandbox=$(cri pid plain)
for case in the_install_is_proven a_good_upgrade_is_proven a_broken_upgrade_is_undone_and_names_the_flag \
  a_rollback_runs_a_gvisor_pod_on_the_old_version the_removal_restores_the_node; do
  check "${case//_/ }" $case
done
check "the runc pod has kept running" equal "$(cri exec plain 'cat /token')" plain
check "in the same sandbox" equal "$(cri pid plain)" "$sandbox"
