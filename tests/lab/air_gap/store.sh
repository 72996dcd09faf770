# shellcheck shell=bash
# What carried images do to containerd's store. The node boots with `boot`, and /job/out has the others.
# shellcheck source=../node/container.sh
source /job/lab/container.sh

images() { ctr -n k8s.io images "$@"; }
digest_of() { images list "name==\"$1\"" | awk 'NR == 2 { print $3 }'; }
has_pin() { images list "name==\"$1\"" | grep -q io.cri-containerd.pinned=pinned; }
imports() { journalctl --sync && journalctl -q -o cat -t nodegraft-images | grep -c importing; }
installer() { sh "/job/out/$1/install/install.sh" "${@:2}" 2>&1; }
invocation() { systemctl show --value --property InvocationID containerd; }

# refused WORDS EXTENSION [ARGUMENT...]
refused() {
  local said status=0
  said=$(installer "${@:2}") || status=$?
  contains "$said" "$1"
  equal "$status" 1
}

# kubelet waits for the import, so its start marks the end of one.
restart_node_services() {
  systemctl reset-failed containerd kubelet
  systemctl restart containerd kubelet
}

kubelet_found_the_images_at_the_first_boot() {
  local name
  for name in example.org/saved:1 example.org/layout:1; do
    contains "$(cat /run/kubelet-saw)" "$name $shown_pin"
  done
}

an_image_is_imported_once_and_again_only_if_it_is_lost() {
  equal "$(imports)" 2
  restart_node_services
  equal "$(imports)" 2
  images remove --sync example.org/saved:1
  restart_node_services
  equal "$(imports)" 3
  contains "$(cat /run/kubelet-saw)" "example.org/saved:1 $shown_pin"
}

the_pause_image_is_there_for_the_proof() {
  # shellcheck disable=SC2046 # a list of names
  images remove --sync $(images list -q | grep -v ^example.org/)
  contains "$(installer 1/pause)" "the handler extra is proven"
  contains "$(cri images)" "registry.k8s.io/pause@$(cat /job/pause-digest) $shown_pin"
}

a_failed_upgrade_brings_the_old_image_back() {
  local before
  before=$(digest_of registry.k8s.io/pause:3.8)
  refused "the node is as it was" broken/pause
  equal "$(digest_of registry.k8s.io/pause:3.8)" "$before"
  installer 1/pause status --probe
}

a_removal_unpins_and_the_nodes_own_image_gets_its_name_back() {
  local own before
  images import --no-unpack /job/own.tar
  own=$(digest_of example.org/agent:1) before=$(invocation)
  installer 1/agent
  lacks "$(digest_of example.org/agent:1)" "$own"
  has_pin example.org/agent:1
  installer 2/agent
  equal "$(digest_of example.org/agent:1)" "$own"
  fails has_pin example.org/agent:1
  has_pin example.org/agent:2
  installer 2/agent remove
  contains "$(cri images)" "example.org/agent:2 unpinned"
  equal "$(invocation)" "$before"
}

status_misses_an_image_and_an_install_repairs_it() {
  installer 2/agent
  images remove example.org/agent:2
  refused "containerd does not have the image example.org/agent:2" 2/agent status
  fails nodegraft node status
  contains "$(nodegraft node status 2>&1)" "containerd does not have the image example.org/agent:2"
  nodegraft node install /job/out/2/agent
  nodegraft node status
  installer 2/agent status
  installer 2/agent remove
}

another_image_under_a_carried_name_is_refused() {
  local before
  before=$(digest_of example.org/saved:1)
  refused "the extension boot carries another image under the name example.org/saved:1" rival/agent
  equal "$(digest_of example.org/saved:1)" "$before"
  has_pin example.org/saved:1
}

a_node_without_ctr_is_refused() {
  local ctr
  ctr=$(command -v ctr)
  # The installer merges anew, so the file is hidden below the merge.
  systemd-sysext unmerge
  mv "$ctr" "$ctr.away"
  systemd-sysext merge
  refused "the node has no ctr" 2/agent
}

# CRI reports pins from containerd 1.6.22 on.
shown_pin=pinned
[[ $(containerd --version) != *\ 1.6.20* ]] || shown_pin=unpinned

eventually 120 systemctl is-active kubelet
check "kubelet finds the images at the first boot" kubelet_found_the_images_at_the_first_boot
check "an image is imported once" an_image_is_imported_once_and_again_only_if_it_is_lost
allow_images
systemd-sysext unmerge
allow_pods
systemd-sysext merge
check "the pause image is there for the proof" the_pause_image_is_there_for_the_proof
check "a failed upgrade brings the old image back" a_failed_upgrade_brings_the_old_image_back
check "a removal unpins, and gives a name back" a_removal_unpins_and_the_nodes_own_image_gets_its_name_back
check "status misses an image" status_misses_an_image_and_an_install_repairs_it
check "another image under a carried name is refused" another_image_under_a_carried_name_is_refused
check "a node without ctr is refused" a_node_without_ctr_is_refused
