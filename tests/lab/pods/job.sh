# shellcheck shell=bash
# Pods under the handlers runsc and crun, with each cgroup driver.
# shellcheck source=../node/pods.sh
source /job/lab/pods.sh

the_node_is_closed_and_merged() {
  contains ",$(findmnt -no OPTIONS /)," ,ro,
  equal "$(ls /sys/class/net)" lo
  equal "$(cat /usr/.systemd-sysext/extensions)" runtimes
  equal "$(cri handlers)" "crun runc runsc"
}

runs_under_runsc() {
  contains "$(cri exec "$1" dmesg)" "Starting gVisor"
  gvisor_is_in "$2"
}

runs_under_crun() {
  equal "$(cri exec "$1" 'uname -r')" "$(uname -r)"
  # crun reads no state but its own.
  equal "$(crun --root /run/containerd/runc/k8s.io state "$3" | json 'j["status"]')" running
}

# a_pod_lives_and_dies HANDLER DRIVER
a_pod_lives_and_dies() {
  local name=$1$2 parent cgroup id
  case $2 in
  cgroupfs) parent=/kubepods/pod$name cgroup=$parent ;;
  systemd) parent=kubepods-pod$name.slice cgroup=/kubepods.slice/$parent ;;
  esac
  # A pod left by a failure would fail the next case too.
  # shellcheck disable=SC2064 # the name is gone by then
  trap "(( \$? == 0 )) || cri rm $name" EXIT
  id=$(cri run "$name" "$1" 'trap "echo ignored TERM" TERM; echo "started as $$"; while :; do sleep 3600 & wait; done' \
    --cgroup-parent "$parent")
  eventually 60 grep -q 'started as 1$' "/var/log/lab-pods/$name.log"
  contains "^$(cgroup_of "$(cri pid "$name")")" "^$cgroup/"
  "runs_under_$1" "$name" "$cgroup" "$id"

  cri rm "$name"
  grep -q 'ignored TERM' "/var/log/lab-pods/$name.log"
  equal "$(cri pods)" ""
  eventually 30 no_process 'runsc|containerd-shim|sleep 3600'
}

# pods_run_with DRIVER
pods_run_with() {
  local handler
  if [[ $(containerd --version) != *\ 1.* ]]; then
    check "containerd reports $1" equal "$(cri driver)" "$1"
  fi
  for handler in runsc crun; do
    check "a $handler pod with $1" a_pod_lives_and_dies "$handler" "$1"
  done
}

cri wait
check "the node is read-only, offline and wired" the_node_is_closed_and_merged
load-images
pods_run_with cgroupfs
use_systemd_cgroups
pods_run_with systemd
