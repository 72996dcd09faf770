# shellcheck shell=bash disable=SC2016,SC2154
# A Kairos node with kubeadm. Like the real agent, the stand-in does nothing to an extension that is enabled.
mkdir -p /opt/bin /run/extensions /var/lib/kairos/extensions/common
cat >/opt/bin/kairos-agent <<'END'
#!/bin/bash -e
cd /var/lib/kairos/extensions
case $2 in
install) [[ ! -e /run/spoil ]] || truncate -s 100 "${3#file:}"; cp "${3#file:}" . ;;
enable)
  image=$(ls | grep "$5")
  [[ ! -L common/$image ]] || exit 0
  ln -s "$PWD/$image" common/
  ln -s "$PWD/common/$image" /run/extensions/
  systemctl restart systemd-sysext
  ;;
esac
END
chmod +x /opt/bin/kairos-agent
write_kubelet '$KUBELET_EXTRA_ARGS'
invocation() { systemctl show --property InvocationID containerd; }

# installs VERSION COMMAND...
installs() {
  local before
  before=$(invocation)
  "${@:2}"
  equal "$(cat /usr/share/demo/version)" "$1"
  eventually 60 sh -c '[ "$(systemctl show --property InvocationID containerd)" != "$0" ]' "$before"
  restart_kubelet
  equal "$(labels) $(taints)" "extra=true $pool"
}

an_image_that_does_not_merge_leaves_the_old_one() {
  touch /run/spoil
  fails sh /job/3/install/kairos-amd64.sh
  equal "$(cat /usr/share/demo/version)" 2
  cmp /run/extensions/demo.sysext.raw /job/2/amd64/demo.raw
}

check "the cloud-config installs" installs 1 sh -c "$(json 'j["stages"]["network"][0]["commands"][0]' </job/kairos.json)"
check "the script upgrades, and restarts the node's runtime" installs 2 sh /job/2/install/kairos-amd64.sh
check "an image that does not merge leaves the old one" an_image_that_does_not_merge_leaves_the_old_one
