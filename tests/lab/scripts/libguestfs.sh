# shellcheck shell=bash
# source libguestfs.sh LAB: gives libguestfs the lab's kernel, since the machine may have none in /boot.
SUPERMIN_KERNEL=$(echo "$1"/kernel/boot/vmlinuz-*)
SUPERMIN_MODULES=$(echo "$1"/node/trixie/usr/lib/modules/*)
export SUPERMIN_KERNEL SUPERMIN_MODULES LIBGUESTFS_CACHEDIR=$1/disk LIBGUESTFS_BACKEND_SETTINGS=force_tcg
