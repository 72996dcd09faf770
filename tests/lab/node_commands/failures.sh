# shellcheck shell=bash
# A read-only node whose systemd needs the reload unit.

# is_whole VERSION: `small` runs in that version, and nothing is left of any change.
is_whole() {
  equal "$(cri handlers)" "extra runc"
  eventually 20 grep -qx "$1" /run/small
  cmp /var/lib/extensions/small.raw "/job/out/$1/small/amd64/small.raw"
  equal "$(ls -A /var/lib/extensions)" small.raw
  equal "$(json 'j["pending"]' </var/lib/nodegraft/record.json)" null
}

is_bare() {
  cri wait
  equal "$(configuration)" "$original"
  equal "$(traces)" "$untouched"
  [[ ! -e /run/small ]]
}

# interrupted SIGNAL LINE ARGUMENT...: signals the command's process group once it has printed LINE.
interrupted() {
  python3 -IS - "$@" <<'PYTHON'
import os, signal, subprocess, sys, time
name, awaited, *arguments = sys.argv[1:]
# A job in the background inherits an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
child = subprocess.Popen(["nodegraft", "-v", "node", *arguments], stderr=subprocess.PIPE, text=True, start_new_session=True)
assert any(awaited in line for line in child.stderr), f"it never printed {awaited}"
time.sleep(0.05)
os.killpg(child.pid, getattr(signal, "SIG" + name))
assert child.wait() < 0
PYTHON
  cri wait
}

a_failed_first_install_leaves_nothing() {
  refused "the program absent is missing" install /job/out/hollow/small
  is_bare
}

a_read_only_etc_is_told_of() {
  contains "$(nodegraft node install /job/out/1/small 2>&1)" "will not last past a reboot"
  is_whole 1
  contains "$(nodegraft node status)" "nodegraft-reload.service is missing"
}

a_writable_etc_gets_the_reload_unit() {
  cp -a /etc/systemd/system /run/units
  mount --bind /run/units /etc/systemd/system
  lacks "$(nodegraft node install /job/out/1/small 2>&1)" warning
  equal "$(systemctl is-enabled nodegraft-reload.service)" enabled
}

a_bad_image_of_another_is_no_harm() {
  local before
  before=$(invocation)
  head -c 8192 /dev/urandom >/var/lib/extensions/junk.raw
  refused "the node is as it was" install /job/out/2/small
  rm /var/lib/extensions/junk.raw
  is_whole 1
  equal "$(invocation)" "$before"
}

killed_upgrades_are_settled() {
  interrupted KILL systemd-dissect install /job/out/2/small
  nodegraft node install /job/out/1/small
  is_whole 1
  interrupted INT "systemd-sysext refresh" install /job/out/2/small
  nodegraft node install /job/out/2/small
  is_whole 2
  interrupted KILL "restart containerd" install /job/out/bad/small
  nodegraft node install /job/out/2/small
  is_whole 2
  interrupted KILL "putting back" install /job/out/hollow/small
  nodegraft node install /job/out/2/small
  is_whole 2
}

two_runs_take_turns_without_dissect() {
  PATH=/job/bin:/run/few-programs nodegraft -v node install /job/out/1/small &
  PATH=/job/bin:/run/few-programs nodegraft -v node install /job/out/1/small
  wait $!
  is_whole 1
}

a_restart_that_would_kill_pods_is_refused() {
  load-images
  cri run plain "" 'exec sleep 3600'
  mkdir -p /run/systemd/system/containerd.service.d
  printf '[Service]\nKillMode=mixed\n' >/run/systemd/system/containerd.service.d/kill.conf
  systemctl daemon-reload
  refused KillMode=mixed install /job/out/2/small
  rm -r /run/systemd/system/containerd.service.d
  systemctl daemon-reload
}

a_forced_and_killed_removal_is_finished() {
  cri run user extra 'exec sleep 3600'
  refused "lab/user (extra)" remove small
  interrupted KILL daemon-reload remove small --force
  nodegraft node remove small
  is_bare
}

mkdir /run/few-programs
ln -s /usr/bin/{mount,systemctl,systemd-sysext} /run/few-programs/
original=$(configuration) untouched=$(traces)
for case in a_failed_first_install_leaves_nothing a_read_only_etc_is_told_of a_writable_etc_gets_the_reload_unit \
  a_bad_image_of_another_is_no_harm killed_upgrades_are_settled two_runs_take_turns_without_dissect \
  a_restart_that_would_kill_pods_is_refused a_forced_and_killed_removal_is_finished; do
  check "${case//_/ }" $case
done
