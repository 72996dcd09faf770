# shellcheck shell=bash
# recipes/soci.yaml, merged at the node's first boot and then installed live.

was_ready_before_containerd() {
  local ready started
  ready=$(systemctl show --value --property ActiveEnterTimestampMonotonic soci-snapshotter)
  started=$(systemctl show --value --property InactiveExitTimestampMonotonic containerd)
  ((ready > 0 && ready <= started)) || fail "the snapshotter was ready at $ready, and containerd started at $started"
}

a_live_install_keeps_the_order() {
  # The image of the boot is a mount here, which the installer could not delete.
  umount /var/lib/extensions/soci
  rmdir /var/lib/extensions/soci
  nodegraft node remove soci
  fails systemctl is-active soci-snapshotter
  allow_pods
  nodegraft node install /job/out/soci
  was_ready_before_containerd
  grep -x result=proven /run/nodegraft-proofs/soci
}

only_a_pod_that_runs_on_it_holds_off_the_removal() {
  start_pod lazy soci
  start_pod usual runc
  equal "$(ctr -n k8s.io snapshots --snapshotter soci ls | grep -c Active)" 2
  refused 'lab/lazy (soci)' nodegraft node remove soci
  lives lazy
  cri rm lazy
  nodegraft node remove soci
  lives usual
}

# `everywhere` makes soci the default, and has no handler.
everywhere() { sh "/job/out/$1/everywhere/install/install.sh" "${@:2}"; }

a_default_snapshotter_is_not_taken_from_its_pods() {
  local daemon words='pods use the snapshotter of everywhere: lab/newer (soci)'
  everywhere 1
  start_pod newer runc
  equal "$(ctr -n k8s.io snapshots --snapshotter soci ls | grep -c Active)" 2
  daemon=$(systemctl show --value --property InvocationID lazy-layers)
  waits_for_pods "$words" everywhere 2 check
  waits_for_pods "$words" everywhere 2
  refused "$words" nodegraft node remove everywhere
  lacks "$(everywhere 1 remove 2>&1)" lab/usual
  equal "$(systemctl show --value --property InvocationID lazy-layers)" "$daemon"
  lives newer
  cri rm newer
  everywhere 2
  start_pod newer runc
  waits_for_pods "$words" everywhere 2 rollback
  cri rm newer
}

an_older_pod_counts_once_a_container_of_it_is_on_the_snapshotter() {
  cri add usual 'trap exit TERM; sleep 3600 & wait'
  waits_for_pods 'lab/usual (soci)' everywhere 2 remove
  cri rm usual
}

a_removal_after_which_no_sandbox_starts_is_undone() {
  local config=/etc/containerd/config.toml
  sed -i '/io.containerd.grpc.v1.cri"\]$/a sandbox_image = "127.0.0.1:1/absent:1"' $config
  refused 'no sandbox starts' everywhere 2 remove
  everywhere 2 status --probe
  sed -i /absent:1/d $config
  everywhere 2 remove
}

cri wait
allow_images
for case in was_ready_before_containerd a_live_install_keeps_the_order only_a_pod_that_runs_on_it_holds_off_the_removal \
  a_default_snapshotter_is_not_taken_from_its_pods an_older_pod_counts_once_a_container_of_it_is_on_the_snapshotter \
  a_removal_after_which_no_sandbox_starts_is_undone; do
  check "${case//_/ }" $case
done
