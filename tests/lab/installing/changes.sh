# Upgrades, rollbacks and removals.

case_a_second_install_changes_nothing() {
  given 1
  local before
  before=$(describe_node && invocation)
  succeeds install small 1
  contains "$said" already
  equal "$(describe_node && invocation)" "$before"
}

case_a_rollback_returns_to_the_version_that_the_last_good_upgrade_replaced() {
  given 1
  succeeds install small 2
  runs 2
  refused 1 licence install small broken
  entry=$(other_entry) succeeds rollback small 2
  runs 1
  refused 1 "no earlier version" rollback small 1
  refused 1 "not installed" rollback other 1
}

case_an_upgrade_stops_the_unit_that_it_drops() {
  given 1
  succeeds install small unitless
  [[ ! -e /run/small ]]
  equal "$(systemctl is-active small)" inactive
  succeeds rollback small unitless
  runs 1
}

case_a_bad_image_of_another_builder_does_no_harm() {
  given 1
  local before
  before=$(invocation)
  head -c 8192 /dev/urandom >/var/lib/extensions/junk.raw
  afterwards "rm /var/lib/extensions/junk.raw"
  refused 1 "one bad image stops them all" install small 2
  equal "$(invocation)" "$before"
}

case_two_runs_take_turns() {
  given 1
  succeeds install small 2 &
  entry=$(other_entry) succeeds install small 2
  wait $!
  runs 2
}

case_ctrl_c_undoes_the_change() {
  given 2
  # shellcheck disable=SC2016 # the wrapper expands this
  wrap systemctl 'case $1 in restart) ! mkdir /run/interrupted 2>/dev/null || kill -INT 0 ;; esac'
  command_for install small 1
  contains "$(fails setsid -w env --default-signal "${words[@]}" 2>&1)" "the node is as it was: interrupted"
  runs 2
}

case_a_removal_tidies_up_after_an_image_that_was_deleted_by_hand() {
  given 2
  systemctl stop small
  rm $image
  systemd-sysext refresh
  succeeds remove small 2
  restart_containerd
  is_bare
}

case_a_removal_deletes_only_what_nodegraft_wrote() {
  given 1
  mkdir -p /opt/extensions/small /etc/sysupdate.small.d
  afterwards "rm -r /opt/extensions /etc/sysupdate.small.d"
  cp /job/site/small_1_x86-64.raw /opt/extensions/small/
  cp /job/site/small.transfer /etc/sysupdate.small.d/
  cp /job/foreign/small.raw /opt/extensions/small/small_0_x86-64.raw
  echo mine | tee /opt/extensions/small/notes /etc/sysupdate.small.d/{mine,small}.conf
  succeeds remove small 2
  equal "$(cd /opt/extensions/small && echo *)" "notes small_0_x86-64.raw"
  equal "$(cd /etc/sysupdate.small.d && echo *)" "mine.conf small.conf"
  is_bare
}

case_a_killed_change_does_not_bring_a_removed_version_back() {
  given 1
  # shellcheck disable=SC2016 # the wrapper expands this
  wrap systemctl 'case $1 in restart) ! mkdir /run/killed-once 2>/dev/null || kill -KILL 0 ;; esac'
  fails setsid -w sh /job/out/2/small/install/install.sh
  [[ -e /var/lib/nodegraft/journal ]]
  # The install.sh of release 0.1.0 left this when it was killed.
  cp /job/out/1/small/amd64/small.raw /var/lib/extensions/.small.raw.previous
  succeeds remove small 1
  entry=install.sh refused 1 licence install small broken
  is_bare
}

# Lays out what `nodegraft node install` of release 0.1.0 left on a root whose systemd-sysext was not enabled.
install_as_first_nodegraft() {
  rm $units/sysinit.target.wants/systemd-sysext.service
  tar -C / --no-overwrite-dir -xf /job/first.tar
  systemd-sysext refresh
  systemctl daemon-reload
  restart_containerd
}

install_as_first_script() { sh /job/first/install/install.sh; }

case_what_the_first_release_installed_is_upgraded_and_removed() {
  local installer upgrades
  given
  for installer in nodegraft script; do
    for upgrades in false true; do
      install_as_first_$installer
      equal "$(cri handlers)" "runc runsc"
      if $upgrades; then
        succeeds install demo 2
        equal "$(cri handlers)" "runc third"
      fi
      succeeds remove demo 2
      if [[ $installer == nodegraft ]]; then
        # This fails unless the link that the record lists has gone.
        ln -s /usr/lib/systemd/system/systemd-sysext.service $units/sysinit.target.wants/
        mkdir -p /var/lib/extensions
      fi
      is_bare
    done
  done
}

case_the_commands_of_the_manual_run() {
  given
  succeeds install gvisor 1
  mkdir -p /var/tmp/manual
  cd /var/tmp/manual || return
  ln -s /job/out/2 output
  # The manual has a block for each entry point.
  awk '/^```/ { is_inside = !is_inside; next } is_inside && !/--root/' /job/installing.md | grep -F "$entry" >commands
  equal "$(wc -l <commands)" 4
  bash -ex commands
  is_bare
}
