# An install counts once its sandboxes and units have started.
label=runtime.feature.node.kubernetes.io/extra=true

# proof_is RESULT: of the first handler, as `node status` has it.
proof_is() { equal "$({ nodegraft node status --json || true; } | json 'j["extensions"][0]["handlers"][0]["proof"]')" "$1"; }

case_an_upgrade_whose_handler_starts_no_sandbox_is_undone() {
  given 1
  refused 1 "this runtime needs a licence" install small broken
  contains "$said" "the node is as it was"
  runs 1
  proof_is proven
  grep -x $label $features/nodegraft-small
  start_pod guest extra
}

case_an_upgrade_that_containerd_does_not_take_up_is_undone() {
  given 1
  refused 1 "containerd runs without it" install small unloadable
  refused 1 "containerd.service does not start" install small stopping
  refused 1 "the program absent is missing" install small hollow
  runs 1
}

case_a_failed_probe_takes_the_labels_until_one_succeeds() {
  given 1
  systemctl restart containerd
  cri wait
  proof_is unproven
  # The default handler starts its sandbox, and the next ones fail.
  # shellcheck disable=SC2016 # the wrapper expands this
  wrap curl 'case $* in *RunPodSandbox) mkdir /run/first 2>/dev/null || mount --bind /bin/false /usr/sbin/runc ;; esac'
  attempt status small 1 --probe
  rm /run/wrappers/curl
  while umount /usr/sbin/runc; do :; done
  equal "$exited" 1
  proof_is failed
  refused 1 "no sandbox starts" status small 1
  equal "$(ls $features)$(nodegraft node status --labels)" ""
  succeeds status small 1 --probe
  proof_is proven
  grep -x $label $features/nodegraft-small
}

case_a_unit_that_fails_later_shows_in_the_status() {
  given 1
  mkdir -p /run/systemd/system/small.service.d
  printf '[Service]\nExecStartPre=false\n' >/run/systemd/system/small.service.d/fail.conf
  afterwards "rm -r /run/systemd/system/small.service.d; systemctl daemon-reload; systemctl restart small"
  systemctl daemon-reload
  fails systemctl restart small
  refused 1 "small.service has failed" status small 1
}

case_the_labels_follow_each_start_of_containerd() {
  given 1
  systemd-sysext unmerge
  systemctl daemon-reload
  restart_containerd
  eventually 10 test ! -e $features/nodegraft-small
  systemd-sysext merge
  systemctl daemon-reload
  restart_containerd
  eventually 10 grep -x $label $features/nodegraft-small
  diff <(sed 1d $features/nodegraft-small | sort) <(nodegraft node status --labels | sort)
}

case_a_node_without_the_pause_image_is_unproven() {
  given 1
  ctr -n k8s.io images ls -q | xargs ctr -n k8s.io images rm --sync
  afterwards load-images
  succeeds status small 1 --probe
  contains "$said" unproven
  contains "$said" pause
  proof_is unproven
  succeeds install small 2
  contains "$said" "the handler extra is unproven"
  lacks "$said" "is proven"
}

case_without_curl_only_nodegraft_can_ask() {
  given 2
  wrap curl 'exit 127'
  succeeds install small 1
  rm /run/wrappers/curl
  if [[ $entry == nodegraft ]]; then proof_is proven; else contains "$said" "unproven: the node has no curl"; fi
}

case_kubelet_may_remove_a_sandbox_first() {
  given 1
  # shellcheck disable=SC2016 # the wrapper expands this
  wrap curl 'case $* in *localhost*/StopPodSandbox) ! cri rm probe-extra 2>/dev/null || touch /run/removed ;; esac'
  succeeds install small flaky
  [[ -e /run/removed && -e /run/failed-once ]]
  proof_is proven
}

case_a_drop_in_that_breaks_the_default_handler_is_undone() {
  given
  refused 1 "the node is as it was" install proxy 1
  start_pod plain ""
}

case_a_unit_that_fails_undoes_the_install_and_is_quoted() {
  given
  refused 1 "the daemon has no key" install daemon failing
  refused 1 "the daemon has no key" install daemon looping
  equal "$(systemctl is-active daemon)" inactive
}

case_an_install_fails_where_containerd_falls_back() {
  given
  afterwards restart_containerd
  drop_in $'ExecStart=\nExecStart=/usr/bin/containerd' '~z'
  refused 1 "containerd runs without it" install small 1
}

case_kata_never_gets_the_network_of_the_node() {
  given
  mknod /dev/kvm c 1 3
  afterwards "rm /dev/kvm"
  succeeds install kata 1
  succeeds status kata 1 --probe
  proof_is proven
  equal "$(grep -o '"type":"network","path":"[^"]*netns' /run/kata-sandboxes | wc -l)" "$(grep -o ociVersion /run/kata-sandboxes | wc -l)"
  rm /run/kata-sandboxes
  mv /etc/cni/net.d/10-lab.conflist /run/
  afterwards "mv /run/10-lab.conflist /etc/cni/net.d/; restart_containerd"
  restart_containerd
  succeeds status kata 1 --probe
  contains "$said" "needs a pod network"
  proof_is unproven
  [[ ! -e /run/kata-sandboxes ]]
}
