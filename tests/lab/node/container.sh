# shellcheck shell=bash
# For jobs that install images and run pods in a container: source /job/lab/container.sh

# allow_images: makes the nodes of the machine's loop devices, which a container does not get.
allow_images() {
  mknod /dev/loop-control c 10 237
  for number in {0..63}; do mknod "/dev/loop$number" b 7 "$number"; done
}

# allow_pods: a container may not protect a sandbox from the OOM killer, and may have no CPU controller.
# So containerd is told not to try the first, and runc is not told a sandbox's CPU weight.
allow_pods() {
  sed -i '/io.containerd.grpc.v1.cri"\]$/a restrict_oom_score_adj = true' /etc/containerd/config.toml
  local runc
  runc=$(realpath "$(command -v runc)")
  mv "$runc" "$runc.real"
  cat >"$runc" <<END
#!/bin/sh
case " \$* " in *" create "*) sed -i 's/"cpu":{"shares":2}/"cpu":{}/' config.json ;; esac
exec $runc.real "\$@"
END
  chmod +x "$runc"
  restart_containerd
  load-images
}
