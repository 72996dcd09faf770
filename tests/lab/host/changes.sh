
# Upgrades, rollbacks, refusals and removals. Each case starts and ends with nothing installed.
odd=$(cat /job/odd)
probes() { sysctl -n net.ipv4.tcp_keepalive_probes; }
describe_node() { sysctl -n net.ipv4.ip_local_reserved_ports && probes && describe_etc; }

# has_version NUMBER
has_version() {
  equal "$(cat /etc/demo/renewed "/var/lib/$odd/seed" /etc/demo/only-*)" "$(printf 'version %s\n' "$1" "$1" "$1")"
  equal "$(probes)" $((10 + $1))
}

# refused STATUS WORDS VERSION/NAME: the install fails, and leaves the node as it was.
refused() {
  local before
  before=$(describe_node)
  installer "$3"
  equal "$exited" "$1"
  contains "$said" "$2"
  lacks "$said" "has failed too"
  diff <(echo "$before") <(describe_node)
}

# leaves_no_trace CASE
leaves_no_trace() {
  local before
  before=$(describe_node)
  "$1"
  succeeds 1/demo remove
  diff <(echo "$before") <(describe_node)
  nothing_is_left
}

a_read_only_etc_is_refused() {
  mount --bind -o ro /etc /etc
  installer 1/demo install --allow lost-at-reboot
  local refusal=$said status=$exited
  installer 1/demo install --allow lost-at-reboot --allow read-only-etc
  umount /etc
  equal "$status $exited" "5 1"
  contains "$refusal" "needs /etc/demo/renewed, which is on a read-only"
  contains "$refusal" "the user agent"
  contains "$said" "cannot write /etc/demo/renewed"
}

odd_names_arrive_as_written() {
  succeeds 1/demo
  cmp /job/odd "/etc/demo/$odd/$odd"
  equal "$(stat -c '%U:%G %a' "/etc/demo/$odd/$odd" "/var/lib/$odd")" $'agent:disk 664\nagent:root 750'
  equal "$(readlink /etc/demo/link)" "$odd"
  equal "$(getent passwd agent | cut -d : -f 3,6) $(id -nG agent)" "4321:/var/lib/$odd agent disk"
  equal "$(sysctl -n net.ipv4.ip_local_reserved_ports) $(cat /etc/demo-made/file)" "30000-30009 made"
}

an_upgrade_renews_only_what_is_unedited() {
  succeeds 1/demo
  contains "$said" "/etc/hostname stays as it is"
  has_version 1
  echo mine >/etc/demo/edited
  echo data >"/var/lib/$odd/data"
  succeeds 2/demo
  contains "$said" "/etc/demo/edited stays as it is"
  has_version 2
  succeeds 2/demo rollback
  has_version 1
  succeeds 1/demo remove
  equal "$(find /etc/demo -mindepth 1)" /etc/demo/edited
  equal "$(cat /etc/demo/edited /etc/hostname "/var/lib/$odd"/*)" $'mine\nnode\ndata'
  rm -r /etc/demo
}

# A boot starts with an empty /run, and with the kernel's own sysctls.
the_next_boot_rewrites_no_file() {
  local before files
  before=$(probes)
  succeeds 1/demo
  files=$(find /etc/demo* /var/lib/nodegraft/host -type f -printf '%i %C@ %p\n')
  rm -r /run/nodegraft-host /run/sysctl.d
  sysctl "net.ipv4.tcp_keepalive_probes=$before"
  echo >/proc/sys/net/ipv4/ip_local_reserved_ports
  systemctl restart nodegraft-demo.setup.service
  has_version 1
  equal "$(find /etc/demo* /var/lib/nodegraft/host -type f -printf '%i %C@ %p\n')" "$files"
}

a_setting_that_fails_is_undone() {
  refused 1 "the kernel module no_such_module is not loaded" bad-module/demo
  succeeds 1/demo
  refused 1 "tcp_keepalive_probes is '11', not '100000'" bad-sysctl/demo
  has_version 1
  succeeds 1/demo status
}

an_upgrade_takes_back_what_it_drops() {
  local before
  before=$(probes)
  succeeds 1/demo
  succeeds bare/demo
  [[ ! -e /etc/demo ]]
  equal "$(probes)" "$before"
}

a_sysctl_that_was_set_since_stays() {
  local before
  before=$(probes)
  succeeds 1/demo
  sysctl net.ipv4.tcp_keepalive_probes=77
  succeeds 1/demo remove
  equal "$(probes)" 77
  sysctl "net.ipv4.tcp_keepalive_probes=$before"
}

two_extensions_share_only_what_is_equal() {
  succeeds 1/demo
  refused 1 "another version of /etc/demo/renewed" file/other
  refused 1 "another extension sets the sysctl" sysctl/other
  succeeds same/other
  succeeds 1/demo remove
  equal "$(cat /etc/demo/*) $(probes)" "version 1 11"
  succeeds same/other remove
}

a_shared_file_is_renewed_with_the_last_upgrade() {
  succeeds 1/demo
  succeeds same/other
  succeeds file/other
  contains "$said" "/etc/demo/renewed stays as it is until"
  equal "$(cat /etc/demo/renewed)" "version 1"
  succeeds 2/demo
  has_version 2
  succeeds 2/demo remove
  equal "$(cat /etc/demo/renewed)" "version 2"
  succeeds file/other remove
}

forwarding_stays_on_under_pods() {
  sysctl net.ipv4.ip_forward=0
  mkdir -p /var/lib/kubelet/pods
  succeeds forwarding/other
  succeeds forwarding/other remove
  rm -r /var/lib/kubelet
  equal "$(sysctl -n net.ipv4.ip_forward)" 1
}

status_shows_a_failed_set_up_and_an_install_repairs_it() {
  succeeds 1/demo
  rm /etc/demo/renewed
  mount --bind -o ro /etc/demo /etc/demo
  fails systemctl restart nodegraft-demo.setup.service
  umount /etc/demo
  installer 1/demo status
  equal "$exited" 1
  contains "$said" "cannot write /etc/demo/renewed"
  succeeds 1/demo
  has_version 1
}

an_image_that_was_deleted_by_hand_is_still_taken_back() {
  succeeds 1/demo
  systemctl stop nodegraft-demo.setup.service
  rm -r /var/lib/extensions/demo.raw /var/lib/nodegraft/versions
  systemd-sysext refresh
  systemctl daemon-reload
}

for case in a_read_only_etc_is_refused odd_names_arrive_as_written an_upgrade_renews_only_what_is_unedited \
  the_next_boot_rewrites_no_file \
  a_setting_that_fails_is_undone an_upgrade_takes_back_what_it_drops a_sysctl_that_was_set_since_stays \
  two_extensions_share_only_what_is_equal status_shows_a_failed_set_up_and_an_install_repairs_it \
  a_shared_file_is_renewed_with_the_last_upgrade forwarding_stays_on_under_pods \
  an_image_that_was_deleted_by_hand_is_still_taken_back; do
  check "${case//_/ }" leaves_no_trace $case
done
