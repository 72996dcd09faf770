# shellcheck shell=bash
# An extension that has only a unit, native-snapshotter.service, on which the node's own units and pods depend.
units=/etc/systemd/system

installer() { sh "/job/out/$1/demo/install/install.sh" "${@:2}"; }
all_run() { equal "$(systemctl is-active native-snapshotter containerd agent | xargs)" 'active active active'; }

an_upgrade_starts_again_what_stopped_with_the_unit() {
  installer 1
  mkdir -p $units/containerd.service.d
  printf '[Unit]\nRequires=native-snapshotter.service\n' >$units/containerd.service.d/needs.conf
  printf '[Unit]\nRequires=containerd.service\n[Service]\nExecStart=sleep 3600\n' | tee $units/{agent,idle}.service
  systemctl daemon-reload
  systemctl start agent
  start_pod usual runc
  installer 2
  all_run
  fails systemctl is-active idle
  lives usual
}

a_removal_that_would_leave_them_stopped_is_undone() {
  refused 'containerd.service does not start' installer 2 remove
  all_run
  rm $units/containerd.service.d/needs.conf
  sed -i s/containerd/native-snapshotter/ $units/agent.service
  systemctl daemon-reload
  refused 'agent.service depends on a unit of demo' installer 2 remove
  all_run
  lives usual
  systemctl stop agent
}

a_snapshotter_that_only_the_node_configures_is_guarded_too() {
  # containerd 2 carries this key over from schema 2 only beside a table of runtimes.
  cat >>/etc/containerd/config.toml <<'END'
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
runtimes.runc.runtime_type = "io.containerd.runc.v2"
END
  restart_containerd
  start_pod copied runc
  waits_for_pods 'pods use the snapshotter of demo: lab/copied (native)' installer 2 remove
  cri rm copied
  installer 2 remove
  lives usual
}

cri wait
allow_images
allow_pods
for case in an_upgrade_starts_again_what_stopped_with_the_unit a_removal_that_would_leave_them_stopped_is_undone \
  a_snapshotter_that_only_the_node_configures_is_guarded_too; do
  check "${case//_/ }" $case
done
