# shellcheck shell=bash
# One node goes through the versions in /job/site: 0 is broken, 1 and 2 have gVisor. Each case builds on the last.
# shellcheck source=common.sh
source /job/common.sh

OWN_PODS=/api/v1/namespaces/kube-system/pods
BUDGETS=/apis/policy/v1/namespaces/default/poddisruptionbudgets

revision_of() { sed -n 's/.*name: REVISION, value: \(.*\)}/\1/p' "/job/site/gvisor_$1.yaml"; }

# The log of the DaemonSet's pod. The API server has no way to kubelet.
log() { cut -d ' ' -f 4- /var/log/pods/kube-system_nodegraft-*/rollout/*.log; }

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

containerd_start() { systemctl show --property InvocationID --value containerd; }

# step NAME COMMAND...: a case that the later ones need.
# shellcheck disable=SC2154 # from lib.sh
step() {
  local before=${#failed_cases[@]}
  check "$@"
  ((${#failed_cases[@]} == before))
}

a_broken_image_stops_the_rollout() {
  apply 0.daemonset
  await logs "the rollout has stopped"
  logs "the node is as it was"
  contains "$(metadata $LEASE annotations)" "node $(revision_of 0.daemonset) failed"
  lacks "$(metadata $NODES/node labels)" "$LABEL"
  fails is_ready 0.daemonset
  equal "$(ls -A /var/lib/extensions)" ""
  cri wait
  equal "$(cri handlers)" runc
}

a_bare_node_is_labelled() {
  apply 1.daemonset
  await is_ready 1.daemonset
  contains "$(metadata $NODES/node labels)" "\"$LABEL\": \"true\""
  contains "$(metadata $NODES/node labels)" '"example.org/sandboxes": "yes"'
  lacks "$(metadata $LEASE annotations)" '"turn-1":'
  # How every token starts.
  lacks "$(log)" eyJ
}

a_gvisor_pod_runs_and_outlasts_a_restart_of_the_daemonsets_pod() {
  local started old
  started=$(containerd_start)
  create /apis/node.k8s.io/v1/runtimeclasses @/job/site/gvisor_1.runtimeclasses.yaml
  create $PODS '{apiVersion: v1, kind: Pod, metadata: {name: sandboxed, labels: {app: a}}, spec: {
    runtimeClassName: gvisor, terminationGracePeriodSeconds: 1, automountServiceAccountToken: false,
    containers: [{name: main, image: "lab.test/busybox:1", command: [sh, -c, "dmesg; sleep 3600"]}]}}'
  old=$(api $OWN_PODS | json 'j["items"][0]["metadata"]["name"]')
  api "$OWN_PODS/$old" -X DELETE >/dev/null
  await grep -r "Starting gVisor" /var/log/pods
  await is_ready 1.daemonset
  equal "$(containerd_start)" "$started"
  lacks "$(api $PODS/sandboxed)" deletionTimestamp
}

an_upgrade_evicts_the_pod_once_its_budget_allows() {
  await api_has $PODS/sandboxed '"phase": "Running"'
  create $BUDGETS '{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a},
    spec: {minAvailable: 1, selector: {matchLabels: {app: a}}}}'
  apply 2.daemonset
  await logs "disruption budget"
  lacks "$(metadata $NODES/node labels)" "$LABEL"
  lacks "$(api $PODS/sandboxed)" deletionTimestamp
  cmp /var/lib/extensions/gvisor.raw /job/site/gvisor_1_x86-64.raw
  api $BUDGETS/a -X DELETE >/dev/null
  await is_ready 2.daemonset
  lacks "$(api $PODS)" sandboxed
  no_process runsc-sandbox
  cmp /var/lib/extensions/gvisor.raw /job/site/gvisor_2_x86-64.raw
  contains "$(metadata $NODES/node labels)" "\"$LABEL\": \"true\""
  contains "$(cri handlers)" runsc
}

the_removal_leaves_the_node_as_it_was() {
  apply 2.daemonset-remove
  await is_ready 2.daemonset-remove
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
step "a broken image leaves the node unlabelled and working, and stops the rollout" a_broken_image_stops_the_rollout
step "a bare node is labelled" a_bare_node_is_labelled
step "a gVisor pod runs, and outlasts a restart of the DaemonSet's pod" \
  a_gvisor_pod_runs_and_outlasts_a_restart_of_the_daemonsets_pod
step "an upgrade evicts the pod once its budget allows" an_upgrade_evicts_the_pod_once_its_budget_allows
step "the removal leaves the node as it was" the_removal_leaves_the_node_as_it_was
