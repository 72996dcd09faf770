# shellcheck shell=bash
# A real cluster takes our RuntimeClass, and a node whose kubelet has the drop-in of our Butane file.
# shellcheck source=../node/cluster.sh
source /job/lab/cluster.sh

LABEL=runtime.feature.node.kubernetes.io/runsc
PODS=/api/v1/namespaces/default/pods

# create_pod NAME SCRIPT
create_pod() {
  api $PODS -H 'Content-Type: application/yaml' --data-binary @- >/dev/null <<YAML
apiVersion: v1
kind: Pod
metadata: {name: $1}
spec:
  runtimeClassName: gvisor
  restartPolicy: Never
  terminationGracePeriodSeconds: 2
  containers:
    - name: main
      image: lab.test/busybox:1
      command: [sh, -c, "$2"]
      resources: {limits: {memory: 200Mi}}
YAML
}

delete_pod() {
  api "$PODS/$1" -X DELETE >/dev/null
  eventually 240 fails api "$PODS/$1" >/dev/null
}

# Only programs' names count, since kubelet's arguments have the handler's name among the labels.
runsc_is_gone() { no_process '^[^ ]*runsc'; }

the_node_has_our_labels() {
  local labels
  labels=$(api /api/v1/nodes/node | json '" ".join(map("=".join, j["metadata"]["labels"].items()))')
  contains "$labels" "$LABEL=true"
  contains "$labels" example.org/pool=sandbox
  for label in $(tr , ' ' </job/kubernetes/node-labels); do contains "$labels" "$label"; done
  grep -x result=proven /run/nodegraft-proofs/runsc
}

the_node_has_its_own_taint_and_ours() {
  local taints
  taints=$(api /api/v1/nodes/node | json '" ".join(sorted("{key}={value}:{effect}".format(**t) for t in j["spec"]["taints"] if "example" in t["key"]))')
  equal "$taints" "example.org/own=yes:PreferNoSchedule example.org/pool=sandbox:NoSchedule"
}

a_pod_runs_under_gvisor_and_is_deleted_whole() {
  local uid cgroup
  create_pod sandboxed "trap '' TERM; dmesg; sleep 3600"
  eventually 300 api_has $PODS/sandboxed/log "Starting gVisor"
  uid=$(api $PODS/sandboxed | json 'j["metadata"]["uid"].replace("-", "_")')
  cgroup=/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod$uid.slice
  gvisor_is_in "$cgroup"
  # The pod's limit and the RuntimeClass's overhead.
  equal "$(<"/sys/fs/cgroup$cgroup/memory.max")" $(((200 + 30) << 20))

  delete_pod sandboxed
  eventually 120 runsc_is_gone
  eventually 120 test ! -e "/sys/fs/cgroup$cgroup"
}

a_pod_cannot_pass_its_memory_limit() {
  create_pod greedy "dd if=/dev/zero of=/dev/null bs=400M count=1; echo survived"
  eventually 300 api_has $PODS/greedy '"phase": "Failed"'
  contains "$(dmesg)" "Memory cgroup out of memory"
  delete_pod greedy
  eventually 120 runsc_is_gone
}

a_pod_stays_pending_without_the_label() {
  kubectl label node node $LABEL-
  create_pod waiting true
  eventually 120 api_has $PODS/waiting "didn't match Pod's node affinity/selector"
  equal "$(api $PODS/waiting | json 'j["status"]["phase"], j["spec"].get("nodeName")')" '["Pending", null]'
}

start_control_plane
mkdir /run/cluster/kubelet.d
cat >/run/cluster/kubelet.d/own.conf <<'YAML'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
registerWithTaints:
  - key: example.org/own
    value: "yes"
    effect: PreferNoSchedule
YAML
# shellcheck disable=SC2016 # systemd expands the variable, as in kubeadm's unit
join_cluster --node-ip "$API" --config-dir /run/cluster/kubelet.d '$KUBELET_EXTRA_ARGS'
check "the node registers with our labels" the_node_has_our_labels
check "the node registers with its own taint and the recipe's" the_node_has_its_own_taint_and_ours
check "the API server accepts our RuntimeClasses" kubectl create --validate=strict -f /job/kubernetes/runtimeclasses.yaml
check "a pod runs under gVisor and is deleted whole" a_pod_runs_under_gvisor_and_is_deleted_whole
check "a pod cannot pass its memory limit" a_pod_cannot_pass_its_memory_limit
check "a pod stays Pending without the label" a_pod_stays_pending_without_the_label
