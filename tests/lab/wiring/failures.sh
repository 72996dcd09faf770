# shellcheck shell=bash
# Whatever fails, containerd runs as it would without the extension, and the next start tries again.
# The extension's handler `picky` needs /etc/spec.json, and its drop-in a socket in /run/debug.
state() { sed -n "s/^$1=//p" /run/nodegraft/state; }
arguments() { tr '\0' ' ' <"/proc/$(systemctl show -P MainPID containerd)/cmdline"; }
journal() { journalctl --sync && journalctl -q -o cat "_SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID containerd)"; }

override() {
  printf '%s\n' '[Service]' "$@" >/etc/systemd/system/containerd.service.d/zz.conf
  systemctl daemon-reload
}

is_composed() {
  equal "$(cri handlers)" 'picky runc'
  equal "$(state status)" composed
  equal "$(state invocation)" "$(systemctl show -P InvocationID containerd)"
}

is_composed_since() { [[ $(state invocation) != "$1" && $(state status) == composed ]]; }

is_own() {
  equal "$(cri handlers)" runc
  equal "$(arguments)" '/usr/bin/containerd --config /etc/own.toml --log-level warn '
}

fell_back() {
  is_own
  equal "$(state status)" fallback
  contains "$(state reason)" "$1"
  contains "$(journal)" "nodegraft: containerd starts without"
}

# hidden FILE COMMAND...: runs the command while the file cannot be run or read.
hidden() {
  local file
  file=$(realpath "$1")
  shift
  mount --bind /dev/null "$file"
  # shellcheck disable=SC2064
  trap "umount '$file'" EXIT
  "$@"
  trap - EXIT
  umount "$file"
}

without_spec() { hidden /etc/spec.json "$@"; }

secrets_are_for_root() {
  restart_containerd
  is_composed
  equal "$(grep -rl hunter2 /run/nodegraft | xargs stat -c '%a %U')" '600 root'
  equal "$(stat -c %a /run/nodegraft /run/nodegraft/state)" $'755\n644'
  lacks "$(journal)" hunter2
}

cri_fails_and_is_tried_again() {
  without_spec restart_containerd
  fell_back "$1"
  restart_containerd
  is_composed
}

containerd_exits_at_once() {
  rm -rf /run/debug && touch /run/debug
  restart_containerd
  rm /run/debug
  fell_back 'containerd failed'
  restart_containerd
  is_composed
}

failing_often_stays_within_the_start_limit() {
  for _ in 1 2 3 4; do without_spec systemctl restart containerd; done
  fell_back CRI
}

a_unit_that_does_not_notify() {
  override Type=simple
  without_spec eval 'systemctl restart containerd; eventually 20 fell_back CRI'
  restart_containerd
  is_composed
  override
}

a_kill_is_not_blamed_on_the_composition() {
  override Restart=always RestartSec=100ms
  restart_containerd
  local first
  first=$(state invocation)
  kill -KILL "$(systemctl show -P MainPID containerd)"
  eventually 20 is_composed_since "$first"
  is_composed
  override
}

# containerd can exit with an error when it is stopped while it recovers its pods.
a_failure_to_stop_is_not_blamed_on_the_composition() {
  cat >/job/fails-to-stop <<'SCRIPT'
#!/bin/sh
case $* in *dump) exec /usr/bin/containerd "$@" ;; esac
trap 'kill $!; wait; exit 1' TERM
/usr/bin/containerd "$@" &
wait
SCRIPT
  chmod +x /job/fails-to-stop
  override NotifyAccess=all ExecStart= 'ExecStart=/job/fails-to-stop --config /etc/own.toml'
  restart_containerd
  override
  restart_containerd
  is_composed
}

a_stop_stays_a_stop() {
  systemctl stop containerd
  equal "$(systemctl show -P ActiveState -P Job containerd | xargs)" inactive
  restart_containerd
  is_composed
}

no_awk() {
  hidden /usr/bin/awk restart_containerd
  fell_back awk
}

damaged_instructions() {
  echo 'set "unclosed = [' >/run/damaged
  local files=(/usr/lib/nodegraft/v1/demo/containerd.?)
  for file in "${files[@]}"; do mount --bind /run/damaged "$file"; done
  restart_containerd
  umount "${files[@]}"
  fell_back 'the extension demo is left out: its instructions are damaged'
}

no_composer() {
  hidden /usr/lib/nodegraft/composer/*/main.sh restart_containerd
  is_own
}

no_systemctl() {
  cp /usr/bin/systemctl /job/systemctl
  chmod +x /job/systemctl
  PATH=/job:$PATH hidden /usr/bin/systemctl restart_containerd
  is_composed
  contains "$(arguments)" '--log-level warn'
}

run_is_full() {
  mount -t tmpfs -o size=4k tmpfs /run/nodegraft
  restart_containerd
  umount /run/nodegraft
  is_own
}

run_is_unusable() {
  rm -r /run/nodegraft && touch /run/nodegraft
  restart_containerd
  rm /run/nodegraft
  is_own
}

# The node's own mistake must stop containerd, as it does without the extension.
a_missing_import_is_not_papered_over() {
  sed -i '1a imports = ["absent.toml"]' /etc/own.toml
  systemctl reset-failed containerd
  local status=0
  systemctl restart containerd || status=$?
  sed -i 2d /etc/own.toml
  equal "$status" 1
  restart_containerd
  is_composed
}

# The retry that the limit refuses must not leave the next start without the extension.
a_refused_retry_is_forgotten() {
  systemctl stop containerd
  override '[Unit]' StartLimitBurst=1 StartLimitIntervalSec=1min
  touch /run/nodegraft/fails-alone
  systemctl reset-failed containerd
  without_spec fails systemctl start containerd
  equal "$(systemctl show -P ActiveState containerd)" failed
  eventually 20 test ! -e /run/nodegraft/rejected
  override
  restart_containerd
  is_composed
}

a_deleted_drop_in_is_passed_over() {
  override Nice=1
  rm /etc/systemd/system/containerd.service.d/zz.conf
  restart_containerd
  is_composed
  override
}

# Stands in for containerd 2.0.0 to 2.0.5, where only `config migrate` shows what the daemon makes of schema 2.
a_dump_that_forgets_schema_2() {
  cat >/job/containerd <<'SCRIPT'
#!/bin/sh
case $* in *own.toml*dump) /usr/bin/containerd config default | grep -v bin_dirs; exit ;; esac
exec /usr/bin/containerd "$@"
SCRIPT
  chmod +x /job/containerd
  override ExecStart= 'ExecStart=/job/containerd --config /etc/own.toml'
  restart_containerd
  is_composed
  override
  grep -q hunter2 /run/nodegraft/containerd.toml
}

other_shells_and_awks() {
  for shell in /usr/bin/bash /usr/bin/busybox; do
    ln -sf /usr/bin/busybox /job/awk
    override "Environment=PATH=/job:/usr/sbin:/usr/bin" "BindReadOnlyPaths=$shell:/usr/bin/dash"
    restart_containerd
    is_composed
    contains "$(arguments)" '--log-level warn'
  done
  override
}

unmerged_without_a_reload() {
  umount -l /usr
  restart_containerd
  is_own
  rm -r /run/nodegraft
  restart_containerd
  is_own
}

mkdir -p /etc/systemd/system/containerd.service.d
cat >/etc/systemd/system/containerd.service.d/own.conf <<'UNIT'
[Service]
ExecStart=
ExecStart=/usr/bin/containerd --config /etc/own.toml --log-level warn
Restart=no
UNIT
cat >/etc/own.toml <<'TOML'
version = 2
[plugins."io.containerd.grpc.v1.cri".registry.configs."example.org".auth]
password = "hunter2"
TOML
echo '{}' >/etc/spec.json
systemctl daemon-reload

check 'secrets are for root' secrets_are_for_root
check 'CRI fails' cri_fails_and_is_tried_again 'CRI did not load'
check 'CRI fails on a node without ctr' hidden /usr/bin/ctr cri_fails_and_is_tried_again 'containerd failed'
if cri driver &>/dev/null; then check 'a dump that forgets schema 2' a_dump_that_forgets_schema_2; fi
# On systemd 252, the retry's reload also resets the limit.
[[ $(systemctl --version) == 'systemd 252'* ]] || check 'a refused retry is forgotten' a_refused_retry_is_forgotten
for case in containerd_exits_at_once failing_often_stays_within_the_start_limit a_unit_that_does_not_notify \
  a_kill_is_not_blamed_on_the_composition a_failure_to_stop_is_not_blamed_on_the_composition \
  a_stop_stays_a_stop no_awk damaged_instructions no_composer \
  no_systemctl run_is_full run_is_unusable a_missing_import_is_not_papered_over other_shells_and_awks \
  a_deleted_drop_in_is_passed_over unmerged_without_a_reload; do
  check "${case//_/ }" "$case"
done
