# shellcheck shell=bash
# The pod's script, once for each of several nodes, against a real API server and with the published RBAC.
# One machine cannot be installed on three times, so install.sh is replaced: /job/nodes/NODE.result ends it.
# shellcheck source=common.sh
source /job/common.sh

start_api_server() {
  ip address add "$API/32" dev lo
  write_kubeconfig admin
  echo admin,admin,1,system:masters >/run/cluster/tokens.csv
  start_part etcd --data-dir /run/cluster/etcd --unsafe-no-fsync
  start_part kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$API" --secure-port 443 \
    --tls-cert-file /job/cluster.crt --tls-private-key-file /job/cluster.key --allow-privileged \
    --service-account-key-file /job/cluster.crt --service-account-signing-key-file /job/cluster.key \
    --service-account-issuer lab --token-auth-file /run/cluster/tokens.csv --authorization-mode RBAC \
    --disable-admission-plugins ServiceAccount
  await_part kube-apiserver api /readyz
}

unpack_image() {
  local layer
  mkdir /job/image /job/nodes
  tar -xf /job/site/gvisor_1.daemonset.oci.tar -C /job/image
  layer=$(find /job/image/blobs -type f -size +8k)
  tar -xf "$layer" -C / nodegraft
  install -D /job/manifest.json /usr/lib/nodegraft/v1/gvisor/manifest.json
  cat >/nodegraft/install.sh <<'SH'
cd /job/nodes
case $1 in
status) [ -e "$NODE.works" ] || exit 4 ;;
install)
  touch "$NODE.began"
  until [ -s "$NODE.result" ]; do sleep 0.2; done
  [ "$(cat "$NODE.result")" = good ] && touch "$NODE.works"
  ;;
esac
SH
}

token_of() { kubectl create token nodegraft-gvisor -n kube-system --bound-object-kind Node --bound-object-name "$1"; }

# start_pod NODE
start_pod() {
  mkdir -p "/job/nodes/$1"
  token_of "$1" >"/job/nodes/$1/token"
  cp /job/cluster.crt "/job/nodes/$1/ca.crt"
  systemd-run --quiet --collect --unit "pod-$1" -p KillMode=mixed -p "StandardOutput=truncate:/job/nodes/$1.log" \
    -p "BindPaths=/job/nodes/$1:/run/secrets/kubernetes.io/serviceaccount" \
    -E "NODE=$1" -E NAMESPACE=kube-system -E LEASE=nodegraft-gvisor -E REVISION=this -E AT_ONCE=2 \
    -E "KUBERNETES_SERVICE_HOST=$API" -E KUBERNETES_SERVICE_PORT=443 dash /nodegraft/rollout.sh install
}

# says NODE TEXT
says() { (eventually 180 grep -qF "$2" "/job/nodes/$1.log") || fail "$(tail /job/nodes/*.log)"; }

began() { find /job/nodes -name '*.began' -printf '%f\n' | sort | cut -d . -f 1 | xargs; }

has_begun() { equal "$(began)" "$1"; }

# as_pod NODE JSON: patches a node with the token of the pod on `a`.
as_pod() {
  curl -sS --cacert /job/cluster.crt -H "Authorization: Bearer $token" "https://$API$NODES/$1?dryRun=All" \
    -X PATCH -H 'Content-Type: application/merge-patch+json' --data "$2"
}

# refuses NODE JSON REASON
refuses() { contains "$(as_pod "$1" "$2")" "$3"; }

the_policy_holds_a_pod_to_its_labels() {
  local token label="{\"metadata\": {\"labels\": {\"$LABEL\": \"false\"}}}"
  token=$(token_of a)
  eventually 60 refuses b "$label" "only the node that it runs on"
  contains "$(as_pod a "$label")" '"kind": "Node"'
  refuses a '{"spec": {"unschedulable": true}}' "spec must stay"
  refuses a '{"metadata": {"labels": {"tier": "trusted"}}}' "only the extension's labels"
  refuses a '{"metadata": {"labels": {"node-restriction.kubernetes.io/tier": null}}}' "may not delete itself"
}

# create_pod NAME NODE CLASS
create_pod() {
  create $PODS "{apiVersion: v1, kind: Pod, metadata: {name: $1}, spec: {nodeName: $2, runtimeClassName: $3,
    terminationGracePeriodSeconds: 0, containers: [{name: main, image: any}]}}"
}

two_nodes_begin_and_evict_only_their_handlers_pods() {
  local class=/apis/node.k8s.io/v1/runtimeclasses
  create $class '{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: own}, handler: runsc}'
  create $class '{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: other}, handler: runsc-kvm}'
  create_pod evicted a own
  create_pod other-handler a other
  create_pod plain a null
  create_pod other-node c own
  patch $LEASE '{"metadata": {"annotations": {"turn-1": "deleted this working", "turn-2": "c earlier failed"}}}'
  start_pod a
  start_pod b
  (eventually 180 has_begun "a b") || fail "$(tail /job/nodes/*.log)"
  start_pod c
  says c "waiting for a turn"
  equal "$(api $PODS | json '[it["metadata"]["name"] for it in j["items"]]')" '["other-handler", "other-node", "plain"]'
  lacks "$(metadata $NODES/a labels)" "$LABEL"
  contains "$(metadata $NODES/c labels)" "$LABEL"
}

a_failure_stops_the_rest() {
  echo bad >/job/nodes/a.result
  says a "it failed on a"
  echo good >/job/nodes/b.result
  says b "the node is labelled"
  contains "$(metadata $NODES/b labels)" "\"$LABEL\": \"true\""
  contains "$(metadata $NODES/b labels)" '"example.org/sandboxes": "own"'
  rm /job/nodes/a.began
  systemctl stop pod-a
  start_pod a
  says a "it failed on a"
  says c "it failed on a"
  has_begun b
}

the_command_in_the_log_resumes_it() {
  local command
  echo good | tee /job/nodes/{a,c}.result
  read -ra command < <(grep '^kubectl' /job/nodes/c.log)
  "${command[@]}"
  says a "the node is labelled"
  says c "the node is labelled"
  lacks "$(metadata $LEASE annotations)" " this "
}

start_api_server
unpack_image
apply 1.daemonset
for node in a b c; do
  create $NODES "{apiVersion: v1, kind: Node, metadata: {name: $node,
    labels: {$LABEL: 'true', example.org/sandboxes: own, node-restriction.kubernetes.io/tier: low}}}"
done
check "the policy holds a pod to its own node's labels" the_policy_holds_a_pod_to_its_labels
check "two nodes begin, and evict only their handlers' pods" two_nodes_begin_and_evict_only_their_handlers_pods
check "a failure stops the rest, also after a restart of its pod" a_failure_stops_the_rest
check "the command in the log resumes the rollout" the_command_in_the_log_resumes_it
