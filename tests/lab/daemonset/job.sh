# shellcheck shell=bash
# One node goes through the versions in /job/site: 1 and 3 work, and no sandbox starts under 2. Each case builds on the last.
# shellcheck source=common.sh
source /job/common.sh

OWN_PODS=/api/v1/namespaces/$NAMESPACE/pods

revision_of() { sed -n 's/.*name: REVISION, value: \(.*\)}/\1/p' "/job/site/gvisor_$1.yaml"; }

# The log of the DaemonSet's pod. The API server has no way to kubelet.
log() { cut -d ' ' -f 4- /var/log/pods/"$NAMESPACE"_nodegraft-*/rollout/*.log; }

logs() { contains "$(log)" "$1"; }

# await COMMAND...: polls seldom, as the node needs the CPU.
await() {
  local deadline=$((SECONDS + 480)) output
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || fail "timed out waiting for: $*"$'\n'"${output: -1500}"$'\n'"$(log)"$'\n'"$(events)"
    sleep 4
  done
}

events() { api /api/v1/events | grep '"message"' | tail -n 15; }

# is_ready VERSION.FILE: the one pod is of this file, and Ready.
is_ready() {
  local pods
  pods=$(api $OWN_PODS)
  [[ $pods == *"$(revision_of "$1")"* && $pods == *'"ready": true'* && $pods != *deletionTimestamp* ]]
}

# runs_version VERSION
runs_version() {
  cmp /var/lib/extensions/gvisor.raw "/job/site/gvisor_$1_x86-64.raw"
  contains "$(cat /usr/lib/nodegraft/v1/gvisor/manifest.json)" "\"version\": \"$1\""
}

# start_sandboxed NAME METADATA VOLUMES: returns once the pod runs under gVisor.
start_sandboxed() {
  create $PODS "{apiVersion: v1, kind: Pod, metadata: {name: $1, $2}, spec: {volumes: [$3],
    runtimeClassName: gvisor, terminationGracePeriodSeconds: 1, automountServiceAccountToken: false,
    containers: [{name: main, image: 'lab.test/busybox:1', command: [sh, -c, 'dmesg; sleep 3600']}]}}"
  await grep -r --include '*.log' "Starting gVisor" /var/log/pods
}

a_bare_node_is_proven_and_labelled() {
  apply 1.daemonset
  await is_ready 1.daemonset
  logs "runsc (proven)"
  is_labelled node
  contains "$(metadata $NODES/node labels)" '"example.org/sandboxes": "yes"'
  lacks "$(metadata $LEASE annotations)" '"turn-1":'
  # Every token starts with these letters.
  lacks "$(log)" eyJ
}

the_pods_token_labels_no_other_node() {
  local token
  token=$(cat /var/lib/kubelet/pods/*/volumes/kubernetes.io~projected/kube-api-access-*/token)
  create $NODES '{apiVersion: v1, kind: Node, metadata: {name: other}}'
  labels_node "$token" other "only the node that it runs on"
  labels_node "$token" node '"kind": "Node"'
  api $NODES/other -X DELETE >/dev/null
}

a_bare_pod_holds_up_an_upgrade() {
  local sandbox reason="default/scratch has no controller, and has an emptyDir"
  create /apis/node.k8s.io/v1/runtimeclasses @/job/site/gvisor_1.runtimeclasses.yaml
  start_sandboxed scratch '' '{name: data, emptyDir: {}}'
  sandbox=$(pgrep -f '^runsc-sandbox')
  apply 2.daemonset
  await logs "$reason"
  await api_has /api/v1/namespaces/$NAMESPACE/events "$reason"
  is_unlabelled node
  lacks "$(api $PODS/scratch)" deletionTimestamp
  equal "$(pgrep -f '^runsc-sandbox')" "$sandbox"
  runs_version 1
}

a_version_whose_sandbox_fails_leaves_the_old_one() {
  api $PODS/scratch -X DELETE >/dev/null
  await logs "the rollout has stopped"
  logs "the node is as it was"
  logs "no-such-flag"
  contains "$(metadata $LEASE annotations)" "node $(revision_of 2.daemonset) failed"
  fails is_ready 2.daemonset
  runs_version 1
  is_labelled node
  rm -rf /var/log/pods/default_scratch_*
  start_sandboxed replica "$CONTROLLED" ''
}

a_good_upgrade_evicts_a_pod_that_has_a_controller() {
  apply 3.daemonset
  await is_ready 3.daemonset
  logs "default/replica is evicted"
  logs "runsc (proven)"
  lacks "$(api $PODS)" replica
  no_process runsc-sandbox
  runs_version 3
  is_labelled node
}

the_removal_leaves_the_node_as_it_was() {
  apply 3.daemonset-remove
  await is_ready 3.daemonset-remove
  equal "$(metadata $NODES/node labels)" "$labels_before"
  lacks "$(metadata $NODES/node annotations)" nodegraft
  equal "$(ls -A /var/lib/extensions)" ""
  equal "$(cri handlers)" runc
}

cri wait
for archive in /job/site/*.oci.tar; do
  ctr --namespace k8s.io images import "$archive" >/dev/null
done
ip address add 192.0.2.15/24 dev eth0
ip link set eth0 up
join_cluster --node-ip 192.0.2.15 --node-labels example.org/pool=sandbox --register-with-taints example.org/pool=sandbox:NoSchedule
labels_before=$(metadata $NODES/node labels)
create /api/v1/namespaces "{apiVersion: v1, kind: Namespace, metadata: {name: $NAMESPACE}}"
step "moved by Kustomize, the DaemonSet proves and labels a bare node" a_bare_node_is_proven_and_labelled
check "the pod's token labels no other node" the_pods_token_labels_no_other_node
step "a bare pod with an emptyDir holds up an upgrade, is named, and lives" a_bare_pod_holds_up_an_upgrade
step "a version whose sandbox fails leaves the node on the old one" a_version_whose_sandbox_fails_leaves_the_old_one
step "a good upgrade evicts a pod that has a controller" a_good_upgrade_evicts_a_pod_that_has_a_controller
step "the removal leaves the node as it was" the_removal_leaves_the_node_as_it_was
