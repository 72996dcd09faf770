# shellcheck shell=bash disable=SC2016,SC2154
# A node as nodeadm sets it up for Karpenter, which is still installing its NVIDIA driver.
mkdir -p /etc/kubernetes/kubelet/config.json.d
echo 'NODEADM_KUBELET_ARGS=--config=/etc/kubernetes/kubelet/config.json --config-dir=/etc/kubernetes/kubelet/config.json.d' >/etc/default/kubelet
echo '{"kind": "KubeletConfiguration"}' >/etc/kubernetes/kubelet/config.json
python3 -IS -m json.tool >/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf \
  <<<'{"registerWithTaints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]}'
cat >"$units/nvidia-kmod-load.service" <<'END'
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -c 'until grep -qs "waiting for nvidia" /run/said; do sleep 0.2; done; touch /usr/lib/nvidia.ko'
[Install]
WantedBy=multi-user.target
END
write_kubelet '$NODEADM_KUBELET_ARGS'
systemctl --quiet enable --now --no-block nvidia-kmod-load
python3 -IS -c 'import email, sys
print(email.message_from_file(sys.stdin).get_payload(0).get_payload())' </job/site/demo_1_x86-64.eks-user-data.txt >/run/user-data

a_failed_download_keeps_the_node_out() {
  echo >>/var/www/site/demo_1_x86-64.raw
  fails sh /run/user-data
  cp /job/site/demo_1_x86-64.raw /var/www/site/
  fails systemctl start kubelet
}

baking_asks_for_a_copy() {
  local said
  said=$(fails sh /job/site/demo_1_x86-64.install.sh --root / 2>&1)
  contains "$said" "nvidia-kmod-load.service installs drivers"
  contains "$said" --copy
}

the_merge_comes_after_the_driver() {
  sh /run/user-data 2>&1 | tee /run/said
  [[ -e /usr/lib/nvidia.ko && -e /usr/share/demo/version ]]
}

the_node_has_both_taints() {
  restart_kubelet
  equal "$(taints)" "karpenter.sh/unregistered:NoExecute,$pool"
}

a_handler_that_does_not_work_keeps_the_node_out() {
  bypass_the_composer
  fails systemctl restart kubelet
  eventually 20 sh -c 'journalctl -u kubelet | grep "does not join.* without it"'
}

check "a failed download keeps the node out" a_failed_download_keeps_the_node_out
check "baking such a node's image asks for --copy" baking_asks_for_a_copy
check "the merge comes after the driver" the_merge_comes_after_the_driver
check "the node has Karpenter's taint and the recipe's" the_node_has_both_taints
check "a handler that does not work keeps the node out" a_handler_that_does_not_work_keeps_the_node_out
