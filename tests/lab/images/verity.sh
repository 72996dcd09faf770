# shellcheck shell=bash
# What systemd makes of each image in /job/images.

systemd=$(systemctl --version | awk '{print $2; exit}')
policy=()

# merge FILE...: with these files as the node's only extensions.
merge() {
  systemd-sysext unmerge
  rm -rf /run/extensions
  mkdir /run/extensions
  (cd /job/images && cp "$@" /run/extensions)
  systemd-sysext merge "${policy[@]}"
}

# is_verified NAME: a dm-verity device has the UUID of that image's hash tree.
is_verified() { grep -qs "^CRYPT-VERITY-$(cat "/job/images/$1.uuid")-" /sys/block/dm-*/dm/uuid; }

# merges_verified NAME FILE...
merges_verified() {
  merge "${@:2}"
  equal "$(cat "/usr/share/$1")" "$1"
  is_verified "$1"
}

merges_unverified() {
  merge unsigned.raw
  equal "$(cat /usr/share/unsigned)" unsigned
  fails is_verified unsigned
}

# merges_nothing FILE...
merges_nothing() {
  # systemd 252 exits with 0 when it refuses a signature.
  if ((systemd > 252)); then fails merge "$@"; else merge "$@" || true; fi
  fails test -e /usr/.systemd-sysext
}

merges_once_trusted() {
  trap 'rm -r /run/verity.d' EXIT
  install -D /job/stranger.crt /run/verity.d/stranger.crt
  merges_verified stranger stranger.raw
}

a_changed_block_cannot_be_read() {
  merge flipped.raw
  contains "$(fails cat /usr/share/flipped 2>&1 >/dev/null)" "Input/output error"
}

if ((systemd <= 257)); then
  check "an unsigned image alone is not verified" merges_unverified
  check "a stranger's image keeps the others out" merges_nothing stranger.raw plain.raw
  check "also with its root hash beside it" merges_nothing stranger.raw stranger.roothash
else
  check "an unsigned image alone is verified" merges_verified unsigned unsigned.raw
  check "a stranger's image counts as unsigned" merges_verified stranger stranger.raw plain.raw
fi
check "an unsigned image is verified by the root hash beside it" merges_verified unsigned unsigned.raw unsigned.roothash
check "a signed image needs no such file" merges_verified rsa rsa.raw

if ((systemd >= 254)); then
  policy=('--image-policy=root=signed+absent:usr=signed+absent')
  check "the policy refuses a plain image" merges_nothing plain.raw
  check "the policy refuses an unsigned image" merges_nothing unsigned.raw unsigned.roothash
fi
check "an RSA signature is accepted" merges_verified rsa rsa.raw rsa.roothash
check "a P-256 signature is accepted" merges_verified ec ec.raw
check "an image is refused without its certificate" merges_nothing stranger.raw
check "and accepted with it" merges_once_trusted
check "a changed root hash is refused" merges_nothing forged.raw
check "a changed block cannot be read" a_changed_block_cannot_be_read
