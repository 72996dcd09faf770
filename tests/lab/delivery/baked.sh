# shellcheck shell=bash
# A baked node, whose kubelet is a stand-in with kubeadm's unit that records its arguments.
cri wait
check "the first boot has the handler" equal "$(cri handlers)" "extra runc"

mkdir -p /etc/systemd/system/kubelet.service.d
echo 'KUBELET_EXTRA_ARGS=--node-labels=own=1 --v=2' >/etc/default/kubelet
cat >/etc/systemd/system/kubelet.service <<'END'
[Service]
Type=oneshot
RemainAfterExit=yes
EnvironmentFile=-/etc/default/kubelet
ExecStart=/bin/sh -c 'echo "$$@" >/run/arguments' kubelet $KUBELET_EXTRA_ARGS
END
drop_in=/etc/systemd/system/kubelet.service.d/90-nodegraft-demo.conf
json "[f['contents']['source'] for f in j['storage']['files'] if f['path'] == '$drop_in'][0].split(',')[1]" </job/config.ign |
  base64 -d >$drop_in
own='--node-labels=own=1 --v=2'
labels=--node-labels=runtime.feature.node.kubernetes.io/extra=true
taints=--register-with-taints=example.org/pool=on:NoSchedule

kubelet_gets() {
  systemctl daemon-reload
  systemctl restart kubelet
  equal "$(cat /run/arguments)" "$1"
}

check "kubelet gets the labels after the node's own" kubelet_gets "$own $labels $taints"
check "a restart does not repeat them" kubelet_gets "$own $labels $taints"
sed 's/extra=/second=/' $drop_in >"${drop_in/demo/second}"
check "two extensions add up" kubelet_gets "$own $labels $taints ${labels/extra/second} $taints"
rm "${drop_in/demo/second}"
sed -i 's/^status=.*/status=fallback/' /run/nodegraft/state
check "a node without the handler gets no label" kubelet_gets "$own $taints"
