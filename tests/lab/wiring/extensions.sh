# shellcheck shell=bash
# The extensions `first` and `first-b` side by side, from the node's first boot.
journal() { journalctl --sync && journalctl -q -o cat -t containerd; }
options() { cri status | json "j['config']['containerd']['runtimes']['$1']['options']"; }

both_are_wired_at_boot() {
  cri wait
  equal "$(cri handlers)" 'forced one runc shared two'
  equal "$(grep ^handler= /run/nodegraft/state | xargs)" \
    'handler=one first cgroupfs handler=shared first systemd handler=shared first-b systemd handler=forced first-b systemd handler=two first-b systemd'
  equal "$(options shared)" '{"Root": "/run/shared", "SystemdCgroup": true}'
}

the_last_name_wins() {
  equal "$(cri status | json '[size for key, size in j["config"].items() if key.startswith("maxContainerLog")]')" '[2]'
  contains "$(journal)" 'max_container_log_line_size; the value of first-b is used'
}

a_forced_driver_is_logged() {
  contains "$(journal)" "forces the cgroup driver systemd on the handler forced, but the node's is cgroupfs"
}

# With a default handler that has no driver, containerd 2 would report that of `forced`, the first by name.
a_forced_driver_does_not_change_the_report() {
  cat >/etc/containerd/config.toml <<'TOML'
version = 3
[plugins."io.containerd.cri.v1.runtime".containerd]
default_runtime_name = "vm"
runtimes.vm.runtime_type = "io.containerd.kata.v2"
TOML
  restart_containerd
  equal "$(cri driver)" cgroupfs
  equal "$(options forced)" '{"SystemdCgroup": false}'
}

units_start_once() {
  eventually 20 systemctl is-active daemon.service
  eventually 20 test -s /run/once
  systemctl stop daemon.service
  sleep 1
  equal "$(cat /run/once)" ran
  fails systemctl is-active daemon.service
  equal "$(systemctl show -P ExecMainStartTimestampMonotonic unlisted.service)" 0
}

# starts_after UNIT OTHER: the unit began only once the other one was ready.
starts_after() {
  local began ready
  eventually 20 systemctl is-active "$1"
  began=$(systemctl show -P InactiveExitTimestampMonotonic "$1") ready=$(systemctl show -P ActiveEnterTimestampMonotonic "$2")
  ((ready > 0 && ready <= began)) || fail "$1 began at $began, and $2 was ready at $ready"
}

units_keep_their_order() {
  starts_after containerd.service early.service
  starts_after late.service containerd.service
}

the_newest_composer_runs() {
  for version in 0000.0000.0009 0010.0000.0000; do
    local directory=/run/extensions/v$version/usr/lib
    mkdir -p "$directory"/{extension-release.d,nodegraft/composer}
    echo ID=_any >"$directory/extension-release.d/extension-release.v$version"
    cp -r /usr/lib/nodegraft/composer/* "$directory/nodegraft/composer/$version"
    sed -i "2i echo $version >/run/composer" "$directory/nodegraft/composer/$version/main.sh"
  done
  systemd-sysext refresh
  restart_containerd
  equal "$(cat /run/composer)" 0010.0000.0000
  contains "$(cri handlers)" 'forced one runc shared two'
}

removal_undoes_it() {
  systemd-sysext unmerge
  systemctl daemon-reload
  restart_containerd
  equal "$(tr -d '\0' <"/proc/$(systemctl show -P MainPID containerd)/cmdline")" /usr/bin/containerd
  lacks "$(cri handlers)" shared
}

for case in both_are_wired_at_boot the_last_name_wins a_forced_driver_is_logged units_start_once units_keep_their_order; do
  check "${case//_/ }" "$case"
done
if cri driver &>/dev/null; then check 'the report stays' a_forced_driver_does_not_change_the_report; fi
check 'the newest composer runs' the_newest_composer_runs
check 'removal undoes it' removal_undoes_it
