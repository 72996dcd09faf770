# shellcheck shell=bash
# A node that can merge images and start sandboxes, and a stand-in for kubelet that records its arguments.
# shellcheck source=../node/container.sh
source /job/lab/container.sh
cri wait
allow_images
allow_pods

units=/etc/systemd/system
label=runtime.feature.node.kubernetes.io
pool=example.org/pool=on:NoSchedule

# write_kubelet ARGUMENTS [SETTING...]: the unit has its variables from /etc/default/kubelet.
write_kubelet() {
  printf '#!/bin/sh\nprintf "%%s\\n" "$@" >/run/arguments.new\nmv /run/arguments.new /run/arguments\nexec sleep infinity\n' >/etc/kubelet
  chmod +x /etc/kubelet
  printf '%s\n' '[Unit]' StartLimitIntervalSec=0 '[Install]' WantedBy=multi-user.target \
    '[Service]' EnvironmentFile=-/etc/default/kubelet "ExecStart=/etc/kubelet $1" "${@:2}" >$units/kubelet.service
  systemctl daemon-reload
}

restart_kubelet() {
  rm -f /run/arguments
  systemctl restart kubelet
  eventually 20 test -e /run/arguments
}

# kubelet takes the last list of taints, and all the lists of labels.
taints() { sed -n 's/^--register-with-taints=//p' /run/arguments | tail -n 1; }
labels() { sed -n 's/^--node-labels=//p' /run/arguments | tr , '\n' | sed "/version=/d; s|^$label/||" | paste -sd ' '; }

merge() {
  systemctl restart systemd-sysext
  systemctl daemon-reload
}

# Has containerd start with the node's own command, as after a composed configuration has failed.
bypass_the_composer() {
  mkdir -p $units/containerd.service.d
  printf '[Service]\nExecStart=\nExecStart=/usr/bin/containerd\n' >"$units/containerd.service.d/~~own.conf"
  systemctl daemon-reload
  restart_containerd
}

