# shellcheck shell=bash
# Runs the program of `nodegraft test` as a disk would, with files for its ports, and prints its report.
source /job/lab/container.sh
systemd-sysext unmerge
systemctl daemon-reload
allow_pods
ln -s "$(command -v containerd-shim-runc-v2)" /usr/bin/containerd-shim-other-v2
systemd-sysext merge
systemctl daemon-reload

# The lab's busybox takes the place of the stand-in that nodegraft writes.
images() { ctr -n k8s.io images "$@" >/dev/null; }
images tag lab.test/busybox:1 nodegraft.invalid/stand-in:1
images export pause.tar nodegraft.invalid/stand-in:1
ctr -n k8s.io images list -q | xargs ctr -n k8s.io images remove >/dev/null
rm /etc/cni/net.d/*
systemctl disable --now containerd

{
  sed '$d; s/^is_driven=.*/is_driven=yes/' /job/install.sh
  # shellcheck disable=SC2016 # the script expands this
  echo 'extensions=demo toml_reader=$(cat /job/overlays/composer/toml.awk)'
  cat /job/overlays/boot-test/{stand-ins,main}.sh
} >test.sh
mkdir /dev/virtio-ports
touch /dev/virtio-ports/nodegraft.{report,journal}
sh "$PWD/test.sh" >/dev/null
cat /dev/virtio-ports/nodegraft.report
