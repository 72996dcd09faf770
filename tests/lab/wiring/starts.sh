# shellcheck shell=bash
# Extensions that are merged with no installer to refuse them. `demo` was built by the first release.
state() { sed -n "s/^$1=//p" /run/nodegraft/state; }

# node_has CONFIGURATION [SERVICE-LINE...]
node_has() {
  printf 'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\n%s\n' "$1" >/etc/containerd/config.toml
  printf '%s\n' '[Service]' Restart=no 'ExecStartPre=+/bin/sh -c "echo >>/run/starts"' "${@:2}" \
    >/etc/systemd/system/containerd.service.d/own.conf
}

wrapper() {
  printf '%s\n' '#!/bin/sh' "$1" 'exec /usr/bin/containerd "$@"' >/etc/wrapper
  chmod +x /etc/wrapper
}

# start_with EXTENSION...
start_with() {
  systemctl stop containerd
  rm -rf /run/extensions/* /run/starts
  # An empty directory masks the extension of its name.
  for directory in /var/lib/extensions/*; do
    [[ " $* " == *" ${directory##*/} "* ]] || mkdir -p "/run/extensions/${directory##*/}"
  done
  systemd-sysext refresh
  systemctl daemon-reload
  restart_containerd
}

# outcome_is STATUS STARTS HANDLERS
outcome_is() {
  equal "$(state status) $(wc -l </run/starts) $(cri handlers)" "$*"
  equal "$(state invocation)" "$(systemctl show -P InvocationID containerd)"
}

shell_text_runs_as_it_is_written() {
  local text='test -x /usr/bin/containerd && exec "/usr/bin/containerd"'
  node_has '' ExecStart= "ExecStart=/bin/sh -c '$text'"
  start_with gvisor
  outcome_is fallback 1 runc
  contains "$(state reason)" 'does not pass its arguments'
}

a_pipe_keeps_its_arguments() {
  node_has '' NotifyAccess=all KillMode=control-group ExecStart= \
    "ExecStart=/bin/sh -c '/usr/bin/containerd 2>&1 | logger -t containerd'"
  start_with gvisor
  outcome_is fallback 1 runc
  equal "$(pgrep -ax logger | cut -d ' ' -f 2-)" 'logger -t containerd'
}

a_start_that_times_out_is_followed_by_the_nodes_own() {
  wrapper 'sleep 3.5'
  node_has '' TimeoutStartSec=6 ExecStart= ExecStart=/etc/wrapper
  start_with gvisor
  outcome_is fallback 2 runc
  contains "$(state reason)" TimeoutStartSec
}

# a_unit_that_may_run_no_shell EXTENSION...
a_unit_that_may_run_no_shell() {
  node_has '' NoExecPaths=/ 'ExecPaths=/usr/bin/containerd /usr/lib -/usr/lib64'
  start_with "$@"
  outcome_is fallback 2 runc
  contains "$(state reason)" restrictions
}

a_key_that_contradicts_the_node_costs_its_extension() {
  node_has 'registry.mirrors."docker.io".endpoint = ["https://mirror.example.org"]'
  start_with gvisor hosts
  outcome_is composed 1 runc runsc sandbox
  [[ $(state left_out) == 'hosts its key '*registry.config_path*registry.mirrors* ]] || fail "$(state left_out)"
}

a_handler_with_two_meanings_is_left_out() {
  node_has ''
  start_with gvisor weaker
  outcome_is composed 1 other runc runsc
  local reason='the handler sandbox is left out, because the extensions gvisor and weaker define it differently'
  equal "$(state left_out)" "gvisor $reason"$'\n'"weaker $reason"
}

mirrors_in_a_list_of_directories_are_used() {
  mkdir -p /etc/{a,b/127.0.0.1:5001,empty}
  printf 'server = "http://127.0.0.1:5001"\n[host."http://127.0.0.1:5002"]\n' >/etc/b/127.0.0.1:5001/hosts.toml
  for port in 5001 5002; do
    systemd-run -q --unit "registry-$port" -p "StandardError=file:/run/$port.log" busybox httpd -fvvp 127.0.0.1:$port -h /etc/empty
  done
  node_has $'registry.config_path = "/etc/a:/etc/b"\ncontainerd.discard_unpacked_layers = true'
  start_with layers
  outcome_is composed 1 runc
  fails cri pull 127.0.0.1:5001/absent:1
  grep -q /v2/absent/manifests/1 /run/5002.log
}

# a_kill_costs_no_handler PATTERN: the main process is killed once, when containerd's arguments match.
a_kill_costs_no_handler() {
  wrapper "case \$* in $1) if rm /run/kill 2>/dev/null; then kill -KILL \$SYSTEMD_EXEC_PID; fi ;; esac"
  touch /run/kill
  node_has '' ExecStart= ExecStart=/etc/wrapper
  start_with gvisor
  outcome_is composed 2 runc runsc sandbox
}

# a_fault_costs_its_extension EXTENSION STARTS KEY
a_fault_costs_its_extension() {
  node_has ''
  start_with gvisor layers "$1"
  outcome_is composed "$2" runc runsc sandbox
  equal "$(state extension | xargs)" 'gvisor layers'
  [[ $(state left_out) == "$1 "*"$3"* ]] || fail "$(state left_out)"
}

every_fault_at_once() {
  node_has ''
  start_with a-mute gvisor layers mistyped picky a-socket
  equal "$(state status) $(cri handlers)" 'composed runc runsc sandbox'
  equal "$(state extension | xargs)" 'gvisor layers'
  equal "$(state left_out | cut -d ' ' -f 1 | sort | xargs)" 'a-mute a-socket mistyped picky'
}

kills_without_end_lead_to_the_nodes_own_command() {
  wrapper 'case $* in */containerd.toml) kill -KILL $$ ;; esac'
  node_has '' ExecStart= ExecStart=/etc/wrapper
  start_with gvisor
  outcome_is fallback 4 runc
}

# beside_the_first_release EXTENSION HOOKS: the later name's drop-in is the one that systemd sees.
beside_the_first_release() {
  node_has ''
  start_with demo "$1"
  equal "$(systemctl show -P ExecStopPost containerd | wc -l)" "$2"
  outcome_is composed 1 new runc runsc
  equal "$(cri status | json '[size for key, size in j["config"].items() if key.startswith("maxContainerLog")]')" '[4096]'
}

the_first_releases_drop_in_retries() {
  node_has ''
  start_with a-socket demo
  equal "$(systemctl show -P ExecStopPost containerd | wc -l)" 2
  outcome_is composed 2 runc runsc
}

quick_cases() {
  for case in shell_text_runs_as_it_is_written a_pipe_keeps_its_arguments \
    a_start_that_times_out_is_followed_by_the_nodes_own a_key_that_contradicts_the_node_costs_its_extension \
    a_handler_with_two_meanings_is_left_out mirrors_in_a_list_of_directories_are_used; do
    check "${case//_/ }" "$case"
  done
  check 'a unit that may run no shell' a_unit_that_may_run_no_shell gvisor
  check 'a kill while containerd starts' a_kill_costs_no_handler '*/containerd.toml'
  check 'CRI does not load' a_fault_costs_its_extension picky 2 base_runtime_spec
  check 'below the first release' beside_the_first_release a-new 2
  check 'above the first release' beside_the_first_release z-new 1
}

slow_cases() {
  check 'a kill while the composer asks' a_kill_costs_no_handler '*dump'
  check 'containerd exits' a_fault_costs_its_extension a-socket 2 debug.address
  check 'containerd refuses a value' a_fault_costs_its_extension mistyped 1 max_container_log_line_size
  check 'containerd names no key' a_fault_costs_its_extension a-mute 4 stream_idle_timeout
  check "no shell, with the first release's drop-in" a_unit_that_may_run_no_shell a-new demo
  for case in every_fault_at_once kills_without_end_lead_to_the_nodes_own_command the_first_releases_drop_in_retries; do
    check "${case//_/ }" "$case"
  done
}

mkdir -p /etc/systemd/system/containerd.service.d
