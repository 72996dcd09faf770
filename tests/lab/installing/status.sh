# shellcheck shell=bash
# A container into whose /usr the extension `small` was copied.
domain=runtime.feature.node.kubernetes.io
handler='j["extensions"][0]["handlers"][0]'

it_says_what_cri_says() {
  nodegraft node status
  equal "$(reported 'j["runtime"]["name"]')" containerd
  contains "$(containerd --version)" " $(reported 'j["runtime"]["version"]') "
  equal "$(reported "j['extensions'][0]['form'], ${handler}['works']")" '["copy", true]'
  local labels
  labels=$(nodegraft node status --labels)
  contains "$labels" "$domain/extra=true"
  contains "$labels" "$domain/node.virtualization=false"
  contains "$labels" example.org/pool=small
  if [[ $(containerd --version) == *\ 1.* ]]; then
    equal "$(reported "[*j['runtime']['features'].values(), *${handler}['features'].values()]")" "[null, null, null, null]"
    equal "$(reported 'j["runtime"]["cgroup_driver"], j["runtime"]["cgroup_driver_source"]')" '["cgroupfs", "configuration"]'
    contains "$(nodegraft node status)" "user namespaces: unknown"
    lacks "$labels" user-namespaces
  else
    equal "$(reported "${handler}['features']")" "$(cri status | json 'j["handlers"]["extra"]')"
    equal "$(reported 'j["runtime"]["cgroup_driver"]')" "$(cri driver)"
    equal "$(reported 'j["runtime"]["features"]["supplemental_groups_policy"]')" true
    contains "$labels" "$domain/extra.user-namespaces=true"
  fi
}

it_compares_the_driver_of_kubelet() {
  equal "$(reported 'j["runtime"]["kubelet_differs"]')" null
  mkdir -p /var/lib/kubelet
  echo 'cgroupDriver: systemd' >/var/lib/kubelet/config.yaml
  equal "$(reported 'j["runtime"]["kubelet_differs"]')" true
  cp /bin/bash /var/tmp/kubelet
  systemd-run -q -p Type=exec -u kubelet /var/tmp/kubelet -c 'sleep 60; :' --cgroup-driver cgroupfs
  equal "$(reported 'j["runtime"]["kubelet_differs"]')" false
  systemctl stop kubelet
}

a_missing_program_takes_the_labels() {
  local shim=/usr/bin/containerd-shim-runc-v2
  chmod -x $shim
  refused "containerd-shim-runc-v2 is missing" status
  equal "$(nodegraft node status --labels)" ""
  chmod +x $shim
}

a_stopped_runtime_is_unknown() {
  systemctl stop containerd
  refused "not running" status
  equal "$(reported 'j["runtime"]["version"], j["labels"]')" "[null, {}]"
  restart_containerd
}

another_socket_is_found() {
  mkdir -p /run/systemd/system/containerd.service.d
  printf '[Service]\nExecStart=\nExecStart=/usr/bin/containerd --address /run/other.sock\n' \
    >/run/systemd/system/containerd.service.d/other.conf
  systemctl daemon-reload
  CRI_SOCKET=/run/other.sock restart_containerd
  equal "$(reported 'j["ok"], j["runtime"]["socket"]')" '[true, "/run/other.sock"]'
  refused /run/absent.sock status --socket unix:///run/absent.sock
  rm -r /run/systemd/system/containerd.service.d
  systemctl daemon-reload
  restart_containerd
}

each_command_asks_for_root() {
  local command
  for command in status "install /job/out/1/small" "remove small"; do
    # shellcheck disable=SC2086 # the words of a command
    contains "$(setpriv --reuid 65534 nodegraft node $command 2>&1)" sudo
  done
}

a_copy_is_removed() {
  refused "a copy in /usr" install /job/out/2/small
  nodegraft node remove small
  equal "$(cri handlers)" runc
  equal "$(find /usr /run /var/lib -name '*nodegraft*' -o -name 'small*')" ""
}

an_install_says_what_the_node_lacks() {
  local before
  before=$(traces && invocation)
  refused "no loop devices" install /job/out/1/small
  mv /usr/bin/systemd-sysext /var/tmp/
  refused "no systemd-sysext" install /job/out/1/small
  contains "$(nodegraft node status)" "no systemd-sysext"
  equal "$(traces && invocation)" "$before"
}

for case in it_says_what_cri_says it_compares_the_driver_of_kubelet a_missing_program_takes_the_labels \
  a_stopped_runtime_is_unknown another_socket_is_found each_command_asks_for_root a_copy_is_removed \
  an_install_says_what_the_node_lacks; do
  check "${case//_/ }" $case
done
