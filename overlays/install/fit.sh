# Whether the image is the right one, and for this kind of node. None of these checks can be waived.

# Sets `arch`, and with it what `describe_image` sets.
choose_architecture() {
	if [ -z "$arch" ] && [ -n "$root" ]; then
		for program in /usr/lib/systemd/systemd /usr/bin/containerd /usr/bin/env /bin/sh; do
			has $program && case $(bytes_at "$root$real" 0 20) in
			7f454c46*3e00) arch=amd64 && break ;;
			7f454c46*b700) arch=arm64 && break ;;
			7f454c46*) die $unfit "the root's $program is built for neither amd64 nor arm64" ;;
			esac
		done
		# A root with no programs may be a part of an image.
		case $arch:$architectures in :*' '*) ;; :*) arch=$architectures ;; esac
	fi
	case ${arch:=$(uname -m)} in
	x86_64 | x86-64) arch=amd64 ;;
	aarch64) arch=arm64 ;;
	esac
	describe_image "$arch" ||
		die $unfit "this node is $arch, and $name was built for $architectures" "add it to the recipe's arch"
	manifest=$(printf '%s\n' "$manifest_text" | read_manifest)
	title=$(title_in "$manifest")
}

# Sets `image` to a file with the digest `sha256`.
check_image() {
	here=$(dirname -- "$0")
	for candidate in $file_names; do
		[ -z "$image" ] && [ -f "$here/$candidate" ] && image=$here/$candidate
	done
	[ -n "$image" ] || die $failed "there is no $here/${file_names%%"$newline"*}" "give the image's path"
	if [ ! -f "$image" ] || [ ! -r "$image" ]; then die $failed "cannot read the file $image"; fi
	found=$(sha256_of "$image")
	[ "$found" = "$sha256" ] ||
		die $failed "$image is not the $arch image of $title: its SHA-256 is $found, not $sha256" \
			"copy it again, with the install.sh of the same build"
}

# same_field KEY [HINT]
same_field() {
	own=$(os_release "$1") wanted=$(value_of "base.matches.$1" "$manifest")
	[ "$own" = "$wanted" ] ||
		die $unfit "systemd would not merge $title: $1 is '$wanted' in the image and '$own' on the node" \
			"${2:-build it with the base.distro and base.release of this node}"
}

# These are systemd's own rules for which nodes accept an image.
check_system() {
	lookup base.matches.ID "$manifest"
	if [ "$value" = _any ]; then
		[ "${systemd:-252}" -ge 252 ] || same_field ID "'distro: any' needs systemd 252: name the node's distribution in the recipe's base"
		return 0
	fi
	case $((${systemd:-0} >= 257)):" $(os_release ID_LIKE) " in
	1:*" $value "*) ;;
	*) same_field ID ;;
	esac
	if lookup base.matches.SYSEXT_LEVEL "$manifest" && [ -n "$(os_release SYSEXT_LEVEL)" ]; then
		same_field SYSEXT_LEVEL
	elif [ -n "$(os_release VERSION_ID)" ]; then
		same_field VERSION_ID
	fi
}

check_sysext() {
	! has_program systemd-sysext || return 0
	if [ -z "$systemd" ] && ! has /usr/lib/systemd/systemd && [ -n "$is_driven$(os_release ID)" ]; then
		# This may be a part of an image, or systemd may come later.
		say warning "the root has no systemd-sysext, so it would never merge the image"
	else
		die $unfit "this system has no systemd-sysext, which merges extensions" \
			"install it, or copy the files into /usr with: nodegraft node install --root DIR --copy"
	fi
}

# Prints what shows that the node is a control plane.
control_plane_sign() {
	for sign in $control_plane_files; do
		! has "$sign" || { echo "it has $sign" && return; }
	done
	[ -z "$baking" ] || return 0
	# The API server of a cluster that is hosted in pods has a network of its own.
	for process in $(processes_named kube-apiserver); do
		[ "$(readlink "$process/ns/net")" != "$(readlink /proc/1/ns/net)" ] || { echo "it runs kube-apiserver" && return; }
	done
}

check_role() {
	roles=$(values_below roles. "$manifest") sign=$(control_plane_sign)
	if [ -n "$sign" ]; then
		is_among control-plane "$roles" ||
			die $unfit "$title is for workers, and this is a control-plane node: $sign" "add control-plane to the recipe's nodes.roles"
	elif ! is_among worker "$roles"; then
		# A node that has not joined yet looks like a worker, whatever it will be.
		! has /var/lib/kubelet/pki ||
			die $unfit "$title is for control-plane nodes, and this is a worker" "add worker to the recipe's nodes.roles"
		say warning "$title is for control-plane nodes, and this does not look like one"
	fi
}

# One signed image that a node does not trust keeps all its extensions from merging.
check_signer() {
	[ -n "$certificate" ] || return 0
	seen=''
	for directory in /etc /run /usr/local/lib /usr/lib; do
		for file in $(list_directory $directory/verity.d '*.crt'); do
			# A file hides those of its name in the later directories.
			! is_among "${file##*/}" "$seen" || continue
			seen=$seen$newline${file##*/}
			found=$(read_file "$file" | sed '/-END CERTIFICATE-/q' | sed -n '/-BEGIN CERTIFICATE-/,$p' | grep -v -e ----- |
				tr -d ' \r' | base64 -d 2>/dev/null | sha256sum)
			[ "${found%% *}" != "$certificate" ] || return 0
		done
	done
	die $unfit "the node does not trust the certificate that signed $title" \
		"if you do, copy $name.verity.crt from the output directory to /etc/verity.d/$name.crt"
}

check_not_masked() {
	for directory in $image_directories; do
		! is_empty_directory "$directory/$name" ||
			die $unfit "the empty directory $directory/$name masks the extension $name" "remove that directory first"
	done
}

# An image over a copy would mix the files of two versions.
check_not_copied() {
	! is_copied || die $failed "$name is installed as a copy in /usr" \
		"upgrade it with nodegraft node install --root DIR --copy, or run nodegraft node remove $name first"
}

# Leaves the image mounted at $work/new. One image that the kernel refuses keeps all from merging.
check_mountable() {
	said=$(mount_image "$image" $work/new 2>&1) && return
	[ -e /dev/loop-control ] ||
		die $unfit "this node cannot mount the image of $title" "it has no loop devices, as in most containers: use nodegraft node install --root / --copy there"
	die $unfit "this node cannot mount the image of $title: $said" \
		"dmesg may say why; most kernels mount outputs.sysext: {format: squashfs, compression: gzip}"
}
