# shellcheck shell=bash
# Installs on nodes whose containerd is hard to start with an extension. wiring/starts.sh merges with no installer.

# node_unit LINE...: containerd runs with these lines in its unit until the case has ended.
node_unit() {
  afterwards restart_containerd
  drop_in "$(printf '%s\n' "$@")"
  afterwards 'systemctl stop containerd'
  restart_containerd
}

# node_wrapper LINE [UNIT-LINE...]: a script runs the line before containerd.
node_wrapper() {
  printf '%s\n' '#!/bin/sh' "$1" 'exec /usr/bin/containerd "$@"' >/etc/wrapper
  chmod +x /etc/wrapper
  node_unit ExecStart= ExecStart=/etc/wrapper "${@:2}"
}

# node_setting LINE: the node's CRI plugin has the setting until the case has ended.
node_setting() {
  afterwards "sed -i '/# of this case/d' /etc/containerd/config.toml; restart_containerd"
  sed -i "/io.containerd.grpc.v1.cri\"\]\$/a $1 # of this case" /etc/containerd/config.toml
  restart_containerd
}

# build_drop_in NAME SETTING: builds version 1 of an extension that has one setting of the CRI plugin.
build_drop_in() {
  echo "plugins.cri.$2" >"$1.toml"
  printf '%s\n' 'schema: 1' "name: $1" 'version: 1' 'base: {distro: any}' "containerd: {dropins: [$1.toml]}" >"$1.yaml"
  nodegraft build "$1.yaml" --arch amd64 -o /job/out/1
}

case_shell_text_that_names_containerd_twice_keeps_running() {
  given
  node_unit ExecStart= "ExecStart=/bin/sh -c 'test -x /usr/bin/containerd && exec \"/usr/bin/containerd\"'"
  refused 1 'does not pass its arguments' install small 1
}

case_shell_text_with_a_pipe_keeps_running() {
  given
  node_unit NotifyAccess=all KillMode=control-group ExecStart= \
    "ExecStart=/bin/sh -c '/usr/bin/containerd 2>&1 | logger -t containerd'"
  refused 1 'does not pass its arguments' install small 1
}

case_a_wrapper_that_is_too_slow_keeps_running() {
  given
  node_wrapper 'sleep 3.5' TimeoutStartSec=6
  refused 1 TimeoutStartSec install small 1
}

case_a_unit_that_may_run_no_shell_keeps_running() {
  given
  node_unit NoExecPaths=/ 'ExecPaths=/usr/bin/containerd /usr/lib -/usr/lib64'
  refused 1 restrictions install small 1
}

case_a_kill_while_containerd_starts_costs_no_handler() {
  given
  touch /run/kill
  node_wrapper 'case $* in */containerd.toml) if rm /run/kill 2>/dev/null; then kill -KILL $$; fi ;; esac'
  succeeds install small 1
  test ! -e /run/kill
  runs 1
}

case_a_key_that_contradicts_the_node_is_named_and_costs_no_other_extension() {
  given 1
  node_setting 'registry.mirrors."docker.io".endpoint = ["https://mirror.example.org"]'
  build_drop_in hosts 'registry.config_path = "/etc/certs.d"'
  refused 1 registry.config_path install hosts 1
  runs 1
}

case_a_second_meaning_of_a_handler_is_refused_even_if_the_check_is_waived() {
  given 1
  refused 5 handler-conflict install rival 1
  refused 1 'define it differently' install rival 1 --allow handler-conflict
  runs 1
}

case_a_socket_that_only_a_flag_names_stays() {
  given
  export CRI_SOCKET=/run/by-flag.sock
  node_unit ExecStart= "ExecStart=/usr/bin/containerd --address $CRI_SOCKET"
  succeeds install small 1
  equal "$(grep -o '/[^ ]*\.ttrpc$' /proc/net/unix | sort -u)" $CRI_SOCKET.ttrpc
  runs 1
}

case_mirrors_in_a_list_of_directories_stay_in_use() {
  given
  mkdir -p /etc/{a,b/127.0.0.1:5001}
  printf 'server = "http://127.0.0.1:5001"\n[host."http://127.0.0.1:5002"]\n' >/etc/b/127.0.0.1:5001/hosts.toml
  for port in 5001 5002; do
    systemd-run -q --unit "registry-$port" -p "StandardError=file:/run/$port.log" busybox httpd -fvvp 127.0.0.1:$port -h /etc/a
  done
  node_setting 'registry.config_path = "/etc/a:/etc/b"'
  node_setting 'containerd.discard_unpacked_layers = true'
  build_drop_in layers 'containerd.discard_unpacked_layers = false'
  succeeds install layers 1
  fails cri pull 127.0.0.1:5001/absent:1
  grep -q /v2/absent/manifests/1 /run/5002.log
}
