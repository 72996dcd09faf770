# shellcheck shell=bash
# Several nodes on one machine: each runs the pod's script against a real API server, with the published RBAC.
# One machine cannot be installed on three times, so install.sh is replaced. Files in /job/nodes/NODE steer it:
#   works, broken   this version is installed, and its proof passes or fails; without either, an older one works
#   began, result   an installation has begun, and ends once its result is written, `good` or `bad`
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
  mkdir /job/image /job/nodes /job/hurried
  tar -xf /job/site/gvisor_1.daemonset.oci.tar -C /job/image
  layer=$(find /job/image/blobs -type f -size +8k)
  tar -xf "$layer" -C / nodegraft
  install -D /job/manifest.json /usr/lib/nodegraft/v1/gvisor/manifest.json
  cat >/nodegraft/install.sh <<'SH'
cd "/job/nodes/$NODE"
case $* in
status*)
  if [ -e broken ] && [ "$2" = --probe ]; then echo "no sandbox starts" && exit 1; fi
  [ -e works ] || exit 4
  ;;
labels) [ -e broken ] || printf 'runtime.feature.node.kubernetes.io/runsc\ttrue\n' ;;
install*)
  touch began
  until [ -s result ]; do /bin/sleep 0.2; done
  [ "$(cat result)" = good ] && touch works
  ;;
esac
SH
  # The pods' pauses pass 25 times as fast, and none takes more than two seconds.
  install /dev/stdin /job/hurried/sleep <<'SH'
#!/bin/sh
exec /bin/sleep "$(($1 > 50 ? 200 : $1 * 4))e-2"
SH
}

# token_of NODE [NAMESPACE ACCOUNT]
token_of() {
  kubectl create token "${3:-$OBJECT}" -n "${2:-$NAMESPACE}" --bound-object-kind Node --bound-object-name "$1"
}

# pod_spec EXPRESSION: prints a part of the DaemonSet's pod.
pod_spec() { api "/apis/apps/v1/namespaces/$NAMESPACE/daemonsets/$OBJECT" | json "j['spec']['template']['spec']$1"; }

# start_pod NODE [EVICT_ALL]
start_pod() {
  local account=/job/nodes/$1/run/secrets/kubernetes.io/serviceaccount
  mkdir -p "$account"
  [[ -e $account/token ]] || token_of "$1" >"$account/token"
  cp /job/cluster.crt "$account/ca.crt"
  : >"/job/nodes/$1.log"
  systemd-run --quiet --collect --unit "pod-$1" -p KillMode=mixed -p "StandardOutput=append:/job/nodes/$1.log" \
    -p "BindPaths=/job/nodes/$1/run:/run:norbind" -E PATH=/job/hurried:/usr/bin -E "NODE=$1" -E "POD=pod-$1" \
    -E "NAMESPACE=$NAMESPACE" -E "SERVICE_ACCOUNT=$(pod_spec '["serviceAccountName"]')" \
    -E REVISION=this -E AT_ONCE=2 -E "EVICT_ALL=${2:-false}" \
    -E "KUBERNETES_SERVICE_HOST=$API" -E KUBERNETES_SERVICE_PORT=443 dash /nodegraft/rollout.sh install
}

# probe NODE: runs the DaemonSet's readiness probe.
probe() {
  nsenter --mount --target "$(systemctl show --property MainPID --value "pod-$1")" \
    sh -c "$(pod_spec '["containers"][0]["readinessProbe"]["exec"]["command"][2]')"
}

# soon COMMAND...
soon() { (eventually 120 "$@") || fail "$(tail /job/nodes/*.log)"; }

# says NODE TEXT
says() { soon grep -qF "$2" "/job/nodes/$1.log"; }

has_begun() { equal "$(find /job/nodes -name began -printf '%P\n' | sort | cut -d / -f 1 | xargs)" "$1"; }

# create_pod NAME NODE CLASS METADATA [VOLUME]
create_pod() {
  create $PODS "{apiVersion: v1, kind: Pod, metadata: {name: $1, $4}, spec: {nodeName: $2, runtimeClassName: $3,
    volumes: [${5:-}], terminationGracePeriodSeconds: 0, containers: [{name: main, image: any}]}}"
}

pods_on() { api "$PODS?fieldSelector=spec.nodeName=$1" | json '" ".join(pod["metadata"]["name"] for pod in j["items"])'; }
