# shellcheck shell=bash
# A read-only node with Node Feature Discovery, on which a runc pod runs throughout.
# shellcheck source=../node/pods.sh
source /job/lab/pods.sh
features=/etc/kubernetes/node-feature-discovery/features.d

keeps_running() { equal "$(cri exec "$1" 'cat /token')" "$1"; }
start_pod() { cri run "$1" "$2" "echo $1 >/token; exec sleep 3600" --cgroup-parent "kubepods-$1.slice"; }
version() { json 'j["version"]' </usr/lib/nodegraft/v1/gvisor/manifest.json; }

unmet_needs_change_nothing() {
  local before
  before=$(traces && invocation)
  refused /dev/absent install /job/out/kvm/gvisor
  sysctl -q user.max_user_namespaces=0
  refused user.max_user_namespaces install /job/out/1/gvisor
  sysctl -q user.max_user_namespaces=1000
  equal "$(traces && invocation)" "$before"
}

gvisor_is_installed_once() {
  contains "$(nodegraft node install /job/out/1/gvisor 2>&1)" "/usr is read-only"
  equal "$(cri handlers)" "runc runsc"
  grep -x runtime.feature.node.kubernetes.io/runsc=true $features/nodegraft-gvisor
  local before
  before=$(traces && invocation)
  contains "$(nodegraft node install /job/out/1/gvisor)" "already installed"
  equal "$(traces && invocation)" "$before"
}

a_probe_leaves_nothing() {
  equal "$(nodegraft node status --probe --json | json 'j["extensions"][0]["handlers"][0]["probed"]')" true
  equal "$(cri pods)" "plain - ready"
  equal "$(find /sys/fs/cgroup -name '*nodegraft*')" ""
  mount --bind /bin/false /usr/bin/runsc
  refused "no sandbox starts" status --probe
  umount /usr/bin/runsc
  equal "$(cri pods)" "plain - ready"
}

a_gvisor_pod_blocks_upgrade_and_removal() {
  start_pod boxed runsc
  refused "lab/boxed (runsc)" install /job/out/2/gvisor
  refused "lab/boxed (runsc)" remove gvisor
  equal "$(version)" 1
}

that_pod_outlives_the_refreshes_of_another_extension() {
  nodegraft node install /job/out/1/small
  equal "$(cri handlers)" "extra runc runsc"
  nodegraft node remove small
  keeps_running boxed
  mv /var/lib/extensions/gvisor.raw /var/tmp/
  refused "has changed on disk" install /job/out/1/small
  mv /var/tmp/gvisor.raw /var/lib/extensions/
  cri rm boxed
  eventually 30 no_process runsc
}

a_failed_upgrade_goes_back() {
  refused "the node is as it was" install /job/out/bad/gvisor
  equal "$(version) $(cri handlers)" "1 runc runsc"
  cmp /var/lib/extensions/gvisor.raw /job/out/1/gvisor/amd64/gvisor.raw
  equal "$(ls -A /var/lib/extensions) $(ls $features)" "gvisor.raw nodegraft-gvisor"
}

the_upgrade_runs_pods() {
  nodegraft node install /job/out/2/gvisor
  equal "$(version)" 2
  start_pod second runsc
  contains "$(cri exec second dmesg)" "Starting gVisor"
  cri rm second
}

the_manual_runs() { cd /job && bash -e manual.sh; }

removal_restores_the_node() {
  nodegraft node remove gvisor
  equal "$(configuration)" "$original"
  equal "$(traces)" "$untouched"
  equal "$(findmnt /usr)$(losetup -l | grep small)" ""
}

mount -t tmpfs tmpfs $features
use_systemd_cgroups
load-images
start_pod plain ""
original=$(configuration) untouched=$(traces) sandbox=$(cri pid plain)
for case in unmet_needs_change_nothing gvisor_is_installed_once a_probe_leaves_nothing \
  a_gvisor_pod_blocks_upgrade_and_removal that_pod_outlives_the_refreshes_of_another_extension \
  a_failed_upgrade_goes_back the_upgrade_runs_pods removal_restores_the_node the_manual_runs; do
  check "${case//_/ }" $case
done
check "the runc pod has kept running" keeps_running plain
check "in the same sandbox" equal "$(cri pid plain)" "$sandbox"
