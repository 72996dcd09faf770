# The images that a root has: where systemd finds them, and who built them.
data_root=/usr/lib/nodegraft/v1
# Of several images with one name, systemd takes the first.
image_directories='/etc/extensions
/run/extensions
/var/lib/extensions'
# For mounts and CRI's answers, on a running node.
work=/run/nodegraft-work

is_empty_directory() {
	resolve "$1"
	[ -d "$root$real" ] && [ -z "$(ls -A "$root$real")" ]
}

# places_of NAME: prints each image of that extension, or the link to it. Each may also be a directory.
places_of() (
	for directory in $image_directories; do
		for place in $(list_directory "$directory"); do
			case ${place##*/} in
			"$1.raw" | "$1.sysext.raw" | "$1"[_+]*.raw) ;;
			"$1" | "$1.sysext" | "$1.raw.v" | "$1.sysext.raw.v") [ -n "$(list_directory "$place")" ] || continue ;;
			*) continue ;;
			esac
			printf '%s\n' "$place"
		done
	done
)

# Sets `places`, and `installed` to the file that systemd would merge, if there is one.
find_installed() {
	places=$(places_of "$name") installed=''
	[ -n "$places" ] || return 0
	resolve "${places%%"$newline"*}"
	installed=$real
}

# sidecars_of PLACE: prints what systemd reads beside the image, which would not fit another.
sidecars_of() {
	for suffix in verity roothash roothash.p7s usrhash usrhash.p7s; do
		! stands "${1%.raw}.$suffix" || printf '%s\n' "$real"
	done
}

is_merged() {
	[ -z "$baking" ] && grep -Eqsx "$1([_+].*|\.sysext)?" /usr/.systemd-sysext/extensions
}

# A copy's files are the root's own.
is_copied() {
	! is_merged "$name" && [ -z "$places" ] && has "$data_root/$name/manifest.json"
}

# active_manifest NAME: prints the manifest of the version that is in /usr.
active_manifest() {
	read_file "$data_root/$1/manifest.json"
}

# is_wired DIRECTORY: whether that data directory has anything to tell the runtime.
is_wired() {
	[ -n "$(list_directory "$1" 'containerd.*')$(list_directory "$1" 'crio.*')" ]
}

# bytes_at FILE OFFSET COUNT: prints them in hexadecimal.
bytes_at() {
	od -An -v -tx1 -j"$2" -N"$3" "$1" 2>/dev/null | tr -d ' \n'
}

# Prints where an image's file system starts: in a disk image, at the first partition.
offset_of() {
	if [ "$(bytes_at "$1" 512 8)" = 4546492050415254 ]; then
		echo $(($(od -An -tu4 -j1056 -N4 "$1") * 512))
	else
		echo 0
	fi
}

# mount_image FILE POINT: `mount -o loop` would refuse a disk image that systemd has attached.
mount_image() {
	unmount "$2"
	mkdir -p "$2" && device=$(losetup --find --show --read-only --offset "$(offset_of "$1")" "$1") || return
	mount -o ro,nodev,nosuid,noexec "$device" "$2"
	mount_status=$?
	# A device that is in use goes with its mount.
	losetup --detach "$device"
	return $mount_status
}

unmount() {
	[ ! -d "$1" ] || rmdir "$1" 2>/dev/null || { umount -l "$1" && rmdir "$1"; }
}

clear_work() {
	[ -z "$baking" ] && [ -d $work ] || return 0
	unmount $work/new && unmount $work/old && unmount $work/other && rm -rf $work
}

# manifest_in PLACE NAME: prints the image's manifest. The status is 1 if the image has none, and 2
# if there is no way to look into it.
manifest_in() (
	resolve "$1"
	case $1 in *.raw.v) resolve "$(list_directory "$1" '*.raw' | sort -V | tail -n 1)" ;; esac
	file=$root$real
	if [ -d "$file" ]; then
		read_file "$real$data_root/$2/manifest.json"
		exit
	fi
	[ -f "$file" ] || exit 2
	if [ -n "$nodegraft" ] && text=$("$nodegraft" node read-manifest -- "$file" "$2" 2>/dev/null); then
		[ -n "$text" ] && printf '%s\n' "$text"
	elif [ -z "$baking" ] && mount_image "$file" $work/other 2>/dev/null; then
		trap 'unmount $work/other' EXIT
		read_file "$work/other$data_root/$2/manifest.json" || exit 1
	else
		read_file "$store/versions/$2.$(sha256_of "$file").json" || exit 2
	fi
)

# Whether the file is laid out as nodegraft writes an image, and the usual tools do not: squashfs with
# blocks of 256 KiB, EROFS with its inodes last, or a disk whose first partition starts at 20 KiB.
has_own_layout() {
	case $(bytes_at "$1" 0 16):$(bytes_at "$1" 1024 44) in
	68737173*00000400:*) ;;
	*:e2e1f5e0*00000000) return 1 ;;
	*:e2e1f5e0*) ;;
	*) [ "$(offset_of "$1")" = 20480 ] ;;
	esac
}

# is_ours PLACE NAME: whether nodegraft built the image.
is_ours() {
	manifest_in "$1" "$2" >/dev/null
	case $? in 0) return 0 ;; 1) return 1 ;; esac
	# The image cannot be opened. A damaged one, or a link that leads nowhere, is judged by its name.
	! is_merged "$2" || { has "$data_root/$2/manifest.json"; return; }
	has "$1" || return 0
	has_own_layout "$root$real"
}

# Prints NAME<tab>PLACE for each image of the root, whoever built it.
all_images() (
	for directory in $image_directories; do
		for place in $(list_directory "$directory"); do
			other=${place##*/}
			case $other in *.raw) ;; *) [ -n "$(list_directory "$place")" ] || continue ;; esac
			printf '%s\t%s\n' "${other%%[._+]*}" "$place"
		done
	done
)

# Turns the manifest on standard input into a table, without its long list of sources.
read_manifest() {
	read_json | sed '/^sources\./d'
}

# handlers_in MANIFEST-TABLE: prints the names.
handlers_in() (
	number=0
	while value_of "handlers.$number.name" "$1"; do number=$((number + 1)); done
)

# handler_in HANDLER MANIFEST-TABLE: prints the handler's own table.
handler_in() (
	number=0
	while lookup "handlers.$number.name" "$2"; do
		[ "$value" != "$1" ] || below "handlers.$number." "$2"
		number=$((number + 1))
	done
)

# title_in MANIFEST-TABLE: prints the name, and the version if there is one.
title_in() {
	lookup version "$1"
	printf '%s\n' "$name${value:+ $value}"
}
