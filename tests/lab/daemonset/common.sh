# shellcheck shell=bash disable=SC2034
# What both jobs ask of the API server. The published files are in /job/site, and Kustomize's in /job/kustomized.
# shellcheck source=../node/cluster.sh
source /job/lab/cluster.sh

LABEL=runtime.feature.node.kubernetes.io/runsc
NODES=/api/v1/nodes
PODS=/api/v1/namespaces/default/pods
# The manual's kustomization gives the objects this namespace and name.
NAMESPACE=runtimes
OBJECT=nodegraft-gvisor-blue
LEASE=/apis/coordination.k8s.io/v1/namespaces/$NAMESPACE/leases/$OBJECT
# Pods with this metadata have a controller. No garbage collector runs that would miss it.
CONTROLLED='ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: app, uid: app, controller: true}]'

# create PATH YAML
create() { api "$1" -H 'Content-Type: application/yaml' --data-binary "$2" >/dev/null; }

# patch PATH JSON [CURL-ARGUMENT...]
patch() { api "$1" -X PATCH -H 'Content-Type: application/merge-patch+json' --data "$2" "${@:3}"; }

# apply VERSION.FILE
apply() { kubectl apply -f "/job/kustomized/gvisor_$1.yaml"; }

# metadata PATH labels|annotations
metadata() { api "$1" | sed -n "/^    \"$2\": {/,/^    }/p"; }

is_labelled() { contains "$(metadata "$NODES/$1" labels)" "\"$LABEL\": \"true\""; }

is_unlabelled() { lacks "$(metadata "$NODES/$1" labels)" "$LABEL"; }

# with_token TOKEN PATH JSON: tries a patch out, and prints the answer.
with_token() {
  curl -sS --cacert /job/cluster.crt -H "Authorization: Bearer $1" "https://$API$2?dryRun=All" \
    -X PATCH -H 'Content-Type: application/merge-patch+json' --data "$3"
}

# labels_node TOKEN NODE ANSWER: an attempt to label the node gets an answer with this text.
labels_node() {
  contains "$(with_token "$1" "$NODES/$2" "{\"metadata\": {\"labels\": {\"$LABEL\": \"false\"}}}")" "$3"
}

# step NAME COMMAND...: a case that the later ones need.
# shellcheck disable=SC2154 # from lib.sh
step() {
  local before=${#failed_cases[@]}
  check "$@"
  ((${#failed_cases[@]} == before))
}
