# shellcheck shell=bash disable=SC2016,SC2154
# A kubeadm node that Ignition has provisioned. Of its handlers, only `extra` works.
ignite /job/site/demo_1_x86-64.ign
write_kubelet '$KUBELET_CONFIG_ARGS $KUBELET_EXTRA_ARGS' Environment=KUBELET_CONFIG_ARGS=--config=/etc/kubelet.yaml
drop_in=$units/kubelet.service.d/90-nodegraft-demo.conf

an_unmerged_extension_gives_taints_alone() {
  restart_kubelet
  equal "$(labels) $(taints)" " $pool"
}

# With no pause image nothing can be proven, which does not count against a handler.
a_handler_that_lacks_its_device_has_no_label() {
  ctr -n k8s.io images ls -q | xargs ctr -n k8s.io images rm
  restart_kubelet
  load-images
  equal "$(labels)" "broken=true extra=true"
  eventually 20 sh -c 'journalctl -u kubelet | grep "the handler kvm needs the device /dev/kvm"'
}

a_handler_that_starts_no_sandbox_has_no_label() {
  restart_kubelet
  equal "$(labels)" extra=true
}

a_failed_handler_is_tried_again_only_later() {
  local proof=/run/nodegraft-proofs/broken
  touch -d '5 minutes ago' $proof
  restart_kubelet
  [[ $(find $proof -mmin +4) ]]
  touch -d '15 minutes ago' $proof
  restart_kubelet
  [[ $(find $proof -mmin -4) ]]
}

the_nodes_own_arguments_stay() {
  echo 'KUBELET_EXTRA_ARGS=--node-labels=own=1 --odd="a $b"' >/etc/default/kubelet
  restart_kubelet
  restart_kubelet
  equal "$(labels) $(taints)" "own=1 extra=true $pool"
  grep -Fx -- '--odd=a $b' /run/arguments
}

a_containerd_without_the_extension_gives_no_label() {
  bypass_the_composer
  restart_kubelet
  equal "$(labels)" own=1
}

# keeps EXPECTED ARGUMENTS CONFIGURATION
keeps() {
  echo "KUBELET_EXTRA_ARGS=$2" >/etc/default/kubelet
  printf '%b\n' "$3" >/etc/kubelet.yaml
  restart_kubelet
  equal "$(taints)" "$1"
}

check "an extension that is not merged gives its taints alone" an_unmerged_extension_gives_taints_alone
merge
restart_containerd
check "a handler that lacks its device has no label" a_handler_that_lacks_its_device_has_no_label
check "a handler that starts no sandbox has no label" a_handler_that_starts_no_sandbox_has_no_label
check "a failed handler is tried again only later" a_failed_handler_is_tried_again_only_later
check "the node's own arguments stay, and a restart repeats nothing" the_nodes_own_arguments_stay
check "a containerd without the extension gives no label" a_containerd_without_the_extension_gives_no_label

sed -i 's/ --node-labels=[^ ]*//' "$drop_in"
systemctl daemon-reload
a=a=1:NoSchedule b=x.org/b:NoExecute
block='registerWithTaints:\n- key: a\n  value: "1"\n  effect: NoSchedule'
check "taints: a flag" keeps "$a,$b,$pool" "--register-with-taints=$a,$b" ''
check "taints: the last flag, over the setting" keeps "$b,$pool" "--register-with-taints=c:NoSchedule --register_with_taints $b" "$block"
check "taints: an empty flag" keeps "$pool" --register-with-taints= "$block"
check "taints: the same key and effect" keeps example.org/pool=own:NoSchedule --register-with-taints=example.org/pool=own:NoSchedule ''
check "taints: YAML as kubeadm writes it" keeps "$a,$b,$pool" '' \
  "kind: K\n$block\n- effect: NoExecute\n  key: x.org/b\n  timeAdded: null\nrotateCertificates: true"
check "taints: YAML by hand" keeps "$a,$b,$pool" '' \
  "# registerWithTaints: []\r\nregisterWithTaints: # it's ours\r\n  - {key: 'a', value: '1', effect: NoSchedule}\r\n\r\n  -\r\n    value:\r\n    key: x.org/b # c: d\r\n    timeAdded: 2020-01-01T00:00:00Z\r\n    effect: NoExecute\r\n---"
check "taints: JSON" keeps "$a,$b,$pool" '' \
  '{"registerWithTaints":[{"key":"a","value":"1","effect":"NoSchedule"},{"key":"x.org\\/b","value":null,"effect":"NoExecute"}],"z":1}'
check "taints: none" keeps "$pool" '' 'registerWithTaints:\nmaxPods: 3'
check "taints: an alias leaves the setting alone" keeps '' '' 'x: &own []\nregisterWithTaints: *own'
mkdir -p /etc/kubelet.d/5
echo 'registerWithTaints: [{key: c, effect: NoSchedule}]' | tee /etc/kubelet.d/{1.conf,5/z.conf,9.txt} >/dev/null
echo 'registerWithTaints: [{key: x.org/b, effect: NoExecute}]' >/etc/kubelet.d/5-own.conf
echo 'maxPods: 3' >/etc/kubelet.d/7.conf
check "taints: the last file of a directory" keeps "$b,$pool" '--config-dir /etc/kubelet.d' "$block"
sed 's/pool=on/second=on/' "$drop_in" >"${drop_in/demo/second}"
systemctl daemon-reload
check "taints: two extensions add up" keeps "$a,$pool,${pool/pool/second}" '' "$block"
