# What the installer refuses before it changes anything.

case_an_image_that_hides_a_file_of_the_node_is_refused_unless_the_recipe_meant_it() {
  given
  echo "the node's" >/usr/lib/libexample.so.1
  refused 5 "bin/runc" install hider 1
  contains "$said" shadows-base-file
  refused 5 /usr/lib/libexample.so.1 install hider 1 --allow 'shadows-base-file=/usr/*/runc'
  lacks "$said" bin/runc
  refused 1 "no sandbox starts under the node's default handler" install hider 1 --allow shadows-base-file
  succeeds install hider meant
  equal "$(cat /usr/lib/libexample.so.1)" "the image's"
}

case_the_extension_of_another_builder_is_neither_replaced_nor_removed() {
  given
  local foreign
  afterwards "rm -rf /var/lib/extensions/small{,.raw}"
  for foreign in small.raw small; do
    cp -r /job/foreign/$foreign /var/lib/extensions/
    refused 5 "did not build /var/lib/extensions/$foreign" install small 1
    contains "$said" foreign-extension
    refused 5 "did not build /var/lib/extensions/$foreign" remove small 1
    rm -r "/var/lib/extensions/${foreign:?}"
  done
}

case_a_device_that_does_not_open_is_no_device() {
  given
  mknod /dev/kvm c 0 0
  afterwards "rm /dev/kvm"
  refused 5 "needs the device /dev/kvm" install kvm 1
}

case_an_empty_directory_that_masks_the_extension_is_named() {
  given
  mkdir -p /etc/extensions/small /var/tmp/root/{etc/extensions/small,usr/bin}
  afterwards "rm -r /etc/extensions /var/tmp/root"
  cp /etc/os-release /var/tmp/root/etc/
  cp /usr/bin/systemd-sysext /var/tmp/root/usr/bin/
  refused 5 "/etc/extensions/small masks" install small 1
  refused 5 "/etc/extensions/small masks" install small 1 --root /var/tmp/root
  [[ ! -e /var/tmp/root/var ]]
}

case_a_blank_after_a_value_of_os_release_is_no_part_of_it() {
  given
  mv /etc/os-release /etc/os-release.own
  afterwards "mv /etc/os-release.own /etc/os-release"
  printf 'ID=debian \nVERSION_ID="12"\t\n' >/etc/os-release
  succeeds install small debian
  grep -x small /usr/.systemd-sysext/extensions
}

case_no_file_system_that_is_mounted_below_usr_vanishes() {
  given
  mount -t tmpfs tmpfs /usr/local
  afterwards "given >/dev/null 2>&1; umount /usr/local"
  touch /usr/local/own
  if [[ $(systemctl --version) == "systemd 252"* ]]; then
    refused 5 "mounted on /usr/local" install small debian
    contains "$said" hides-mount
  else
    succeeds install other 1
    [[ -e /usr/local/own ]]
    succeeds remove other 1
  fi
  [[ -e /usr/local/own ]]
}

case_an_install_that_a_reboot_would_lose_is_refused_unless_waived() {
  given
  mv $units/sysinit.target.wants/systemd-sysext.service /run/
  mount --bind -o ro $units $units
  afterwards "umount $units; mv /run/systemd-sysext.service $units/sysinit.target.wants/"
  refused 5 "would not last past a reboot" install small 1
  succeeds install small 1 --allow lost-at-reboot
  contains "$said" "warning: small 1 would not last past a reboot"
  runs 1
  succeeds remove small 1
}

case_a_handler_of_the_node_keeps_its_type_and_its_lost_settings_are_named() {
  given
  local config=/etc/containerd/config.toml
  cp $config /run/config.toml
  afterwards "cp /run/config.toml $config; restart_containerd"
  cat >>$config <<'TOML'
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
runc = {runtime_type = "io.containerd.runc.v2"}
second = {runtime_type = "io.containerd.runsc.v1"}
extra = {runtime_type = "io.containerd.runc.v2", pod_annotations = ["a.secret/*"], options = {Root = "/run/own"}}
TOML
  restart_containerd
  refused 5 "own handler second is of the type io.containerd.runsc.v1" install other 1
  succeeds install small 1
  contains "$said" "loses its settings options.Root, pod_annotations"
  lacks "$said" a.secret
}

case_a_name_gets_no_second_meaning_from_another_extension() {
  given 1
  refused 5 "the extension small has another handler named extra" install rival 1
  contains "$said" handler-conflict
  succeeds install twin 1
}

case_a_restart_that_would_kill_pods_is_refused() {
  given 1
  start_pod plain ""
  drop_in KillMode=mixed
  refused 6 KillMode=mixed install small 2
  refused 6 KillMode=mixed remove small 1
}

case_a_pod_blocks_changes_of_its_handler_and_outlives_those_of_others() {
  given 1
  start_pod guest extra
  refused 6 "lab/guest (extra)" install small 2
  refused 6 "lab/guest (extra)" remove small 1
  mv $image /var/tmp/
  refused 6 "has changed on disk" install other 1
  mv /var/tmp/small.raw $image
  succeeds install other 1
  succeeds install small 2 --force
  cri exec guest true
}
