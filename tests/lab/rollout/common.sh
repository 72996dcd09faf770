# shellcheck shell=bash disable=SC2034
# What both jobs ask of the API server. The published folder is /job/site.
# shellcheck source=../node/cluster.sh
source /job/lab/cluster.sh

LABEL=runtime.feature.node.kubernetes.io/runsc
NODES=/api/v1/nodes
PODS=/api/v1/namespaces/default/pods
LEASE=/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nodegraft-gvisor

# create PATH YAML
create() { api "$1" -H 'Content-Type: application/yaml' --data-binary "$2" >/dev/null; }

# patch PATH JSON [CURL-ARGUMENT...]
patch() { api "$1" -X PATCH -H 'Content-Type: application/merge-patch+json' --data "$2" "${@:3}"; }

# apply VERSION.FILE
apply() { kubectl apply -f "/job/site/gvisor_$1.yaml"; }

# metadata PATH labels|annotations
metadata() { api "$1" | sed -n "/^    \"$2\": {/,/^    }/p"; }
