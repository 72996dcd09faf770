# shellcheck shell=bash
# A one-node Kubernetes cluster, for a job made with `Job::kubernetes`: source /job/lab/cluster.sh
# Each part is a unit, so `journalctl -u kubelet` shows its log.
# shellcheck source=pods.sh
source /job/lab/pods.sh

# The API server's address is also that of the `kubernetes` service, so pods in the node's network need no kube-proxy.
API=192.0.2.1
export KUBECONFIG=/run/cluster/admin.yaml

# write_kubeconfig USER: whose token is its name.
write_kubeconfig() {
  mkdir -p /run/cluster
  cat >"/run/cluster/$1.yaml" <<YAML
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "https://$API", certificate-authority: /job/cluster.crt}}]
users: [{name: lab, user: {token: $1}}]
YAML
}

# start_part PROGRAM ARGUMENT...: gives it three tries, as on a busy machine the API server misses its own deadlines.
start_part() {
  systemd-run --quiet --unit "$1" -p Restart=on-failure -p StartLimitBurst=3 -p StartLimitIntervalSec=1h \
    --setenv GOGC=400 --setenv GODEBUG=asyncpreemptoff=1 "/job/bin/$1" "${@:2}"
}

# await_part PROGRAM COMMAND...: waits until the command succeeds, but not for a part that has died.
await_part() {
  local deadline=$((SECONDS + 600)) output
  until output=$("${@:2}" 2>&1); do
    if ((SECONDS > deadline)) || systemctl is-failed --quiet "$1"; then
      journalctl -q -o cat -n 20 -u "$1"
      fail "$1 did not come up: $output"
    fi
    sleep 5
  done
  echo "$1 is up after $SECONDS s"
}

# api PATH [CURL-ARGUMENT...]: asks the API server, much sooner than kubectl starts on an emulated CPU.
api() { curl -sS --fail-with-body --cacert /job/cluster.crt -H 'Authorization: Bearer admin' "https://$API$1" "${@:2}"; }

# api_has PATH TEXT
api_has() { contains "$(api "$1")" "$2"; }

start_control_plane() {
  ip address add $API/32 dev lo
  write_kubeconfig admin
  printf '%s\n' admin,admin,1,system:masters kubelet,system:node:node,2,system:nodes >/run/cluster/tokens.csv
  start_part etcd --data-dir /run/cluster/etcd --unsafe-no-fsync
  await_part etcd curl -fsS http://127.0.0.1:2379/health
  start_part kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $API --secure-port 443 \
    --service-cluster-ip-range $API/24 --tls-cert-file /job/cluster.crt --tls-private-key-file /job/cluster.key \
    --service-account-key-file /job/cluster.crt --service-account-signing-key-file /job/cluster.key \
    --service-account-issuer "https://$API" --token-auth-file /run/cluster/tokens.csv \
    --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --allow-privileged \
    --enable-priority-and-fairness=false --watch-cache=false --kubelet-preferred-address-types InternalIP
  await_part kube-apiserver api /readyz

  local client=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
  start_part kube-scheduler "${client[@]}"
  start_part kube-controller-manager "${client[@]}" --root-ca-file /job/cluster.crt --node-monitor-grace-period 10m \
    --controllers nodelifecycle,serviceaccount,root-ca-cert-publisher,daemonset
}

# join_cluster KUBELET-FLAG...: returns once the node takes pods. containerd gets the systemd cgroup driver.
join_cluster() {
  cri wait
  use_systemd_cgroups
  load-images
  write_kubeconfig admin
  write_kubeconfig kubelet
  cat >/run/cluster/kubelet-config.yaml <<'YAML'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/kubelet/volume-plugins
runtimeRequestTimeout: 5m
YAML
  start_part kubelet --kubeconfig /run/cluster/kubelet.yaml --config /run/cluster/kubelet-config.yaml "$@"
  await_part kube-controller-manager api /api/v1/namespaces/default/serviceaccounts/default
  await_part kubelet node_takes_pods
}

node_takes_pods() {
  local node
  node=$(api /api/v1/nodes/node) && [[ $node == *KubeletReady* && $node != *node.kubernetes.io/not-ready* ]]
}
