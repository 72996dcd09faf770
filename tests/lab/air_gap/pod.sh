# shellcheck shell=bash
# The first boot of a node that has only the guide's image. This job imports nothing.

the_node_is_closed_and_has_one_extension() {
  contains ",$(findmnt -no OPTIONS /)," ,ro,
  equal "$(ls /sys/class/net)" lo
  equal "$(cat /usr/.systemd-sysext/extensions)" gvisor
}

a_gvisor_pod_runs() {
  cri run agent runsc 'sleep 3600'
  contains "$(cri exec agent dmesg)" "Starting gVisor"
  cri rm agent
}

eventually 300 systemctl is-active kubelet
check "the node is read-only and offline" the_node_is_closed_and_has_one_extension
check "the images were pinned before kubelet started" contains "$(cat /run/kubelet-saw)" "lab.test/busybox:1 pinned"
check "a gVisor pod runs" a_gvisor_pod_runs
