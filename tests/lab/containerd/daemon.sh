# shellcheck shell=bash
# containerd 2.1 from an extension, on a node that has 1.7 and then on the same node with none.

installer() { sh /job/out/containerd/install/install.sh "$@"; }
invocation() { systemctl show --value --property InvocationID containerd; }

the_newer_containerd_takes_over_the_pods() {
  contains "$(running_version)" ' 1.7'
  start_pod early runc
  installer
  contains "$(running_version)" ' 2.1'
  lives early
  installer status --probe
  nodegraft node status
}

a_removal_waits_for_the_pods_that_the_older_one_would_kill() {
  local before
  start_pod late runc
  before=$(invocation)
  refused 'cannot take over pods that this one started: lab/late.' installer remove
  equal "$(invocation)" "$before"
  lives early
  lives late
  installer status
}

# This is the harm that the refusal prevents.
a_forced_removal_costs_those_pods_and_no_others() {
  installer remove --force
  contains "$(running_version)" ' 1.7'
  lives early
  fails cri exec late true
  cri rm late
}

a_listed_unit_runs_on_after_the_removal() {
  nodegraft node install /job/out/listed
  contains "$(running_version)" ' 2.1'
  equal "$(cri handlers)" 'extra runc'
  nodegraft node remove listed
  contains "$(running_version)" ' 1.7'
  equal "$(cri handlers)" runc
  lives early
}

status_sees_a_merge_without_a_restart() {
  cp /job/out/containerd/amd64/containerd.raw /var/lib/extensions/
  systemd-sysext refresh
  refused "is not the image's /usr/bin/containerd" nodegraft node status
  refused "is not the image's /usr/bin/containerd" installer status
  installer
  nodegraft node status
  installer remove
}

# Flatcar has its containerd in such an extension.
another_extensions_containerd_is_not_taken_for_ours() {
  local other=/var/lib/extensions/containerd-vendor before
  install -D /usr/bin/containerd $other/usr/bin/containerd
  install -D <(echo ID=_any) $other/usr/lib/extension-release.d/extension-release.containerd-vendor
  before=$(invocation)
  refused 'another extension hides the /usr/bin/containerd of containerd' installer
  equal "$(invocation)" "$before"
  cp /job/out/containerd/amd64/containerd.raw /var/lib/extensions/
  systemd-sysext refresh
  refused 'another extension hides' nodegraft node status
  refused 'another extension hides' installer status
  rm -r $other /var/lib/extensions/containerd.raw
  systemd-sysext refresh
}

another_install_does_not_swap_containerd_under_pods() {
  installer
  start_pod second runc
  mv /var/lib/extensions/containerd.raw /run/
  refused 'pods run under the containerd of containerd, which has changed on disk' nodegraft node install /job/out/handler
  mv /run/containerd.raw /var/lib/extensions/
  lives second
  cri rm second
  installer remove
}

# The install is killed with its image in place, and then the node merges and restarts as at a boot.
undoing_a_killed_install_waits_for_the_pods_that_have_come_since() {
  install -D /dev/stdin /run/killer/mv <<'END'
#!/bin/sh
! grep -qs activating '/var/lib/nodegraft/.#nodegraft-draft' || kill -KILL 0
exec /usr/bin/mv "$@"
END
  PATH=/run/killer:$PATH fails setsid -w sh /job/out/containerd/install/install.sh
  grep placing /var/lib/nodegraft/journal
  systemd-sysext refresh
  systemctl daemon-reload
  restart_containerd
  start_pod third runc
  refused 'pods run under the containerd of containerd' installer
  lives third
  cri rm third
  installer remove --force
  contains "$(running_version)" ' 1.7'
  lives early
}

a_unit_that_runs_another_program_is_refused() {
  local drop_in=/etc/systemd/system/containerd.service.d
  cp /usr/bin/containerd /usr/local/bin/
  mkdir $drop_in
  printf '[Service]\nExecStart=\nExecStart=/usr/local/bin/containerd\n' >$drop_in/local.conf
  systemctl daemon-reload
  refused 'runs /usr/local/bin/containerd' installer
  test ! -e /var/lib/extensions/containerd.raw
  lives early
  rm -r $drop_in /usr/local/bin/containerd
}

take_containerd_away() {
  cri rm early
  systemctl disable --now containerd
  rm /usr/bin/{containerd*,ctr} /usr/lib/systemd/system/containerd.service
  systemctl daemon-reload
}

a_node_without_runc_stays_as_it_was() {
  local runc
  runc=$(realpath "$(command -v runc)")
  mv "$runc" /run/runc-program
  refused 'needs runc' installer
  equal "$(systemctl is-active containerd)" inactive
  mv /run/runc-program "$runc"
}

a_node_with_none_gets_it_and_loses_it_only_when_empty() {
  nodegraft node install /job/out/containerd
  contains "$(running_version)" ' 2.1'
  grep -x result=proven /run/nodegraft-proofs/_default
  start_pod only runc
  refused 'the node would have no containerd: lab/only.' nodegraft node remove containerd
  lives only
  cri rm only
  nodegraft node remove containerd
  fails pgrep -x containerd
}

cri wait
allow_images
# The two versions would ask for different pause images.
sed -i '/io.containerd.grpc.v1.cri"\]$/a sandbox_image = "lab.test/busybox:1"' /etc/containerd/config.toml
allow_pods
for case in the_newer_containerd_takes_over_the_pods a_removal_waits_for_the_pods_that_the_older_one_would_kill \
  a_forced_removal_costs_those_pods_and_no_others a_listed_unit_runs_on_after_the_removal status_sees_a_merge_without_a_restart \
  another_extensions_containerd_is_not_taken_for_ours another_install_does_not_swap_containerd_under_pods \
  undoing_a_killed_install_waits_for_the_pods_that_have_come_since \
  a_unit_that_runs_another_program_is_refused take_containerd_away a_node_without_runc_stays_as_it_was \
  a_node_with_none_gets_it_and_loses_it_only_when_empty; do
  check "${case//_/ }" $case
done
