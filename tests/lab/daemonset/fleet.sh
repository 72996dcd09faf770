# shellcheck shell=bash
# The DaemonSet's objects and script in a cluster of the nodes a, b and c. Each case builds on the last.
# shellcheck source=fleet-nodes.sh
source /job/fleet-nodes.sh

BUDGETS=/apis/policy/v1/namespaces/default/poddisruptionbudgets

a_daemonset_of_the_first_release_is_upgraded_in_place() {
  local daemonset=/apis/apps/v1/namespaces/kube-system/daemonsets/nodegraft-gvisor uid token
  kubectl apply -f /job/v1.daemonset.yaml
  uid=$(api $daemonset | json 'j["metadata"]["uid"]')
  token=$(token_of a kube-system nodegraft-gvisor)
  kubectl apply -f /job/site/gvisor_1.daemonset.yaml
  equal "$(api $daemonset | json 'j["metadata"]["uid"], j["metadata"]["generation"]')" "[\"$uid\", 2]"
  soon labels_node "$token" b "only the node that it runs on"
  labels_node "$token" a '"kind": "Node"'
  kubectl delete -f /job/site/gvisor_1.daemonset.yaml
  fails kubectl get -f /job/v1.daemonset.yaml -o name >/job/left
  equal "$(cat /job/left)" ""
}

the_policy_and_the_role_follow_kustomize() {
  local token
  apply 1.daemonset
  token=$(token_of a)
  soon labels_node "$token" b "'$OBJECT' denied request: a pod may change only the node that it runs on"
  labels_node "$token" a '"kind": "Node"'
  contains "$(with_token "$token" $NODES/a '{"spec": {"unschedulable": true}}')" "spec must stay"
  contains "$(with_token "$token" $NODES/a '{"metadata": {"labels": {"tier": "trusted"}}}')" "only the extension's labels"
  contains "$(with_token "$token" $NODES/a '{"metadata": {"labels": {"node-restriction.kubernetes.io/tier": null}}}')" \
    "may not delete itself"
  contains "$(with_token "$token" $LEASE '{}')" '"kind": "Lease"'
  contains "$(with_token "$token" $LEASE-other '{}')" Forbidden
}

the_policy_leaves_other_accounts_alone() {
  local role
  for role in cluster-admin system:controller:node-controller; do
    create /api/v1/namespaces/default/serviceaccounts "{metadata: {name: ${role##*:}}}"
    kubectl create clusterrolebinding "lab-${role##*:}" --clusterrole "$role" --serviceaccount "default:${role##*:}"
    soon labels_node "$(token_of a default "${role##*:}")" b '"kind": "Node"'
  done
}

pods_that_drain_would_refuse_are_named_and_none_is_evicted() {
  local class=/apis/node.k8s.io/v1/runtimeclasses
  create $class '{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: own}, handler: runsc}'
  create $class '{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: other}, handler: runsc-kvm}'
  create_pod bare a own "${CONTROLLED/true/false}"
  create_pod scratch a own "$CONTROLLED" '{name: data, emptyDir: {}}'
  create_pod memory a own "$CONTROLLED" '{name: data, emptyDir: {medium: Memory}}'
  create_pod replica a own "$CONTROLLED"
  create_pod other-handler a other ''
  create_pod plain a null 'annotations: {note: "\"\nitems.4.spec.runtimeClassName\town"}'
  patch $LEASE '{"metadata": {"annotations": {"turn-1": "deleted this working", "turn-2": "c earlier failed"}}}'
  start_pod a
  says a "default/bare has no controller"
  says a "default/scratch has an emptyDir"
  says a "default/memory has an emptyDir"
  contains "$(fails probe a)" "default/bare has no controller"
  equal "$(grep -c default/ /job/nodes/a.log)" 3
  is_unlabelled a
  systemctl stop pod-a
  equal "$(pods_on a)" "bare memory other-handler plain replica scratch"
  has_begun ""
  is_labelled a
}

evict_all_evicts_them_and_only_the_handlers_pods() {
  start_pod a true
  soon has_begun a
  equal "$(pods_on a)" "other-handler plain"
  is_unlabelled a
}

static_pods_and_disruption_budgets_are_waited_for() {
  create_pod static b own "annotations: {kubernetes.io/config.mirror: any}, $CONTROLLED"
  create_pod guarded b own "labels: {app: a}, $CONTROLLED"
  patch $PODS/guarded/status '{"status": {"phase": "Running"}}'
  create $BUDGETS '{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a},
    spec: {minAvailable: 1, selector: {matchLabels: {app: a}}}}'
  start_pod b true
  says b "default/static is a static pod"
  api $PODS/static -X DELETE
  says b "disruption budget"
  equal "$(pods_on b)" guarded
  has_begun a
  api $BUDGETS/a -X DELETE
  soon has_begun "a b"
  equal "$(pods_on b)" ""
}

a_failure_stops_the_rest() {
  start_pod c
  says c "waiting for a turn"
  echo bad >/job/nodes/a/result
  says a "it failed on a"
  is_labelled a
  fails probe a
  echo good >/job/nodes/b/result
  says b "the node is labelled"
  is_labelled b
  contains "$(metadata $NODES/b labels)" '"example.org/sandboxes": "own"'
  rm /job/nodes/a/began
  systemctl stop pod-a
  start_pod a
  says a "it failed on a"
  says c "it failed on a"
  has_begun b
  is_labelled c
}

the_command_in_the_log_resumes_it() {
  local command labels
  labels=$(api "/apis/apps/v1/namespaces/$NAMESPACE/daemonsets/$OBJECT" | json 'j["spec"]["template"]["metadata"]["labels"]')
  create_pod pod-a a null "labels: $labels"
  create_pod rival c null "labels: $labels"
  echo good | tee /job/nodes/{a,c}/result
  read -ra command < <(grep '^kubectl' /job/nodes/c.log)
  "${command[@]}"
  says a "the node is labelled"
}

a_node_in_two_pools_is_left_alone() {
  says c "another DaemonSet of gvisor too, with the pod rival"
  has_begun "a b"
  is_labelled c
  api $PODS/rival -X DELETE
  says c "the node is labelled"
  lacks "$(metadata $LEASE annotations)" " this "
}

labels_and_readiness_follow_the_proof() {
  probe b
  touch /job/nodes/b/broken
  says b "no sandbox starts"
  is_unlabelled b
  contains "$(fails probe b)" "no sandbox starts"
  rm /job/nodes/b/broken
  soon test -e /job/nodes/b/run/ready
  is_labelled b
}

a_restarted_pod_changes_nothing() {
  local before
  before=$(api $NODES/a)
  systemctl stop pod-a
  rm /job/nodes/a/began
  create_pod late a own "$CONTROLLED"
  start_pod a
  says a "the node is labelled"
  has_begun "b c"
  contains "$(pods_on a)" late
  equal "$(api $NODES/a)" "$before"
}

start_api_server
unpack_image
create /api/v1/namespaces "{apiVersion: v1, kind: Namespace, metadata: {name: $NAMESPACE}}"
for node in a b c; do
  create $NODES "{apiVersion: v1, kind: Node, metadata: {name: $node,
    labels: {$LABEL: 'true', example.org/sandboxes: own, node-restriction.kubernetes.io/tier: low}}}"
done
check "a DaemonSet of 0.1.0 is upgraded in place" a_daemonset_of_the_first_release_is_upgraded_in_place
check "the policy and the Role follow Kustomize" the_policy_and_the_role_follow_kustomize
check "the policy leaves other accounts alone" the_policy_leaves_other_accounts_alone
step "pods that drain would refuse are named, and none is evicted" pods_that_drain_would_refuse_are_named_and_none_is_evicted
step "--evict-all evicts them, and only the handlers' pods" evict_all_evicts_them_and_only_the_handlers_pods
step "static pods and disruption budgets are waited for" static_pods_and_disruption_budgets_are_waited_for
step "a failure stops the rest, also after a restart of its pod" a_failure_stops_the_rest
step "the command in the log resumes the rollout" the_command_in_the_log_resumes_it
step "a node in two pools is left alone" a_node_in_two_pools_is_left_alone
check "labels and readiness follow the proof" labels_and_readiness_follow_the_proof
check "a restarted pod changes nothing" a_restarted_pod_changes_nothing
