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

cri wait
allow_images
for case in was_ready_before_containerd a_live_install_keeps_the_order only_a_pod_that_runs_on_it_holds_off_the_removal; do
  check "${case//_/ }" $case
done
