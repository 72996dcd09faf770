# os_release KEY [FILE]
os_release() {
	file=$root/etc/os-release
	# A link could lead out of the root.
	[ -f "$file" ] && [ ! -h "$file" ] || file=$root/usr/lib/os-release
	sed -n "s/^[[:space:]]*$1=//p" "${2:-$file}" 2>/dev/null | tail -n 1 | tr -d "\"'\r"
}

sha256_of() {
	sha256sum <"$1" | cut -c -64
}

# The first three numbers of a version, as one that can be compared.
ordinal() {
	printf '%s\n' "$1" | sed 's/^[^0-9]*//; s/[^0-9.].*//' | {
		IFS=. read -r major minor patch _
		printf '1%04d%04d%04d\n' "${major:-0}" "${minor:-0}" "${patch:-0}"
	}
}

# Prints nothing where it is not known.
systemd_version() {
	if [ -z "$baking" ]; then
		systemctl --version
	else
		ls "$root"/usr/lib*/systemd "$root"/usr/lib/*/systemd 2>/dev/null
	fi | sed -n 's/^libsystemd-shared-/systemd /; s/^systemd \([0-9][0-9]*\).*/\1/p' | head -n 1
}

# Sets `arch`, and with it what `describe_image` does.
choose_architecture() {
	if [ -z "$arch" ] && [ -n "$root" ]; then
		for program in usr/lib/systemd/systemd usr/bin/env usr/bin/bash usr/bin/dash; do
			[ -h "$root/$program" ] || case $(od -An -tx1 -j18 -N2 "$root/$program" 2>/dev/null) in
			*'3e 00') arch=amd64 && break ;;
			*'b7 00') arch=arm64 && break ;;
			esac
		done
	fi
	case ${arch:=$(uname -m)} in
	x86_64 | x86-64) arch=amd64 ;;
	aarch64) arch=arm64 ;;
	esac
	describe_image "$arch" ||
		die $unfit "this node is $arch, and $title was built for $architectures" "add it to the recipe's arch"
}

check_image() {
	here=$(dirname -- "$0")
	for candidate in $file_names; do
		[ -z "$image" ] && [ -f "$here/$candidate" ] && image=$here/$candidate
	done
	[ -n "$image" ] || die $failed "there is no $here/${file_names%% *}" "give the image's path"
	if [ ! -f "$image" ] || [ ! -r "$image" ]; then die $failed "cannot read the file $image"; fi
	found=$(sha256_of "$image")
	[ "$found" = "$sha256" ] ||
		die $failed "$image is not the $arch image of $title: its SHA-256 is $found, not $sha256" \
			"copy it again, with the install.sh of the same build"
}

# same_field KEY WANTED
same_field() {
	own=$(os_release "$1")
	[ "$own" = "$2" ] ||
		die $unfit "systemd would not merge $title: $1 is '$2' in the image and '$own' on the node" \
			"build it with this node's base.distro and base.release"
}

# systemd's own rules for which nodes accept an image.
check_system() {
	[ -n "$(os_release ID)" ] || die $failed "${root:-/} has no os-release with an ID" "name the top of a root file system"
	systemd=$(systemd_version)
	[ "$wanted_id" = _any ] && [ "${systemd:-252}" -ge 252 ] && return
	case $((${systemd:-0} >= 257)):" $(os_release ID_LIKE) " in
	1:*" $wanted_id "*) ;;
	*) same_field ID "$wanted_id" ;;
	esac
	if [ -n "$wanted_level" ] && [ -n "$(os_release SYSEXT_LEVEL)" ]; then
		same_field SYSEXT_LEVEL "$wanted_level"
	elif [ -n "$(os_release VERSION_ID)" ]; then
		same_field VERSION_ID "$wanted_version"
	fi
}

check_role() {
	role=worker
	for sign in etc/kubernetes/manifests/kube-apiserver.yaml etc/kubernetes/manifests/kube-apiserver.json \
		etc/kubernetes/manifests/kube-apiserver.manifest \
		var/lib/rancher/k3s/server/tls var/lib/rancher/rke2/server/tls var/lib/k0s/pki/ca.key; do
		[ -e "$root/$sign" ] && role=control-plane
	done
	# A node that has not joined yet looks like a worker, whatever it will be.
	[ $role = worker ] && [ ! -d "$root/var/lib/kubelet/pki" ] && return
	case " $roles " in
	*" $role "*) ;;
	*) die $unfit "this is a $role node, and $title is for: $roles" "add $role to the recipe's nodes.roles" ;;
	esac
}

# One signed image that a node does not trust keeps all its extensions from merging.
check_signer() {
	[ -n "$certificate" ] || return 0
	seen=/
	for file in "$root"/etc/verity.d/*.crt "$root"/run/verity.d/*.crt "$root"/usr/local/lib/verity.d/*.crt "$root"/usr/lib/verity.d/*.crt; do
		# A file hides those of its name in the later folders.
		case $seen in */"${file##*/}"/*) continue ;; esac
		exists "$file" && seen=$seen${file##*/}/
		case $(readlink "$file") in /*) file=$root$(readlink "$file") ;; esac
		[ -f "$file" ] || continue
		found=$(sed '/-END CERTIFICATE-/q' "$file" | sed -n '/-BEGIN CERTIFICATE-/,$p' | grep -v -e ----- |
			tr -d ' \r' | base64 -d 2>/dev/null | sha256sum)
		[ "${found%% *}" != "$certificate" ] || return 0
	done
	die $unfit "the node does not trust the certificate that signed $title" \
		"if you do, copy $name.verity.crt from the output folder to /etc/verity.d/$name.crt"
}

check_ownership() {
	if [ -d "$data" ] && ! grep -qsxF "$name" "$root/usr/.systemd-sysext/extensions"; then
		die $failed "$name is part of the node's own /usr" "if it was copied there, use nodegraft node remove"
	elif grep -qs '"pending": {' "$root/var/lib/nodegraft/record.json"; then
		die $failed "a nodegraft node command was cut short here" "run it again first"
	fi
}

# is_before VERSION VERSION
is_before() {
	[ "$(ordinal "$1")" -lt "$(ordinal "$2")" ]
}

# Prints nothing unless containerd.service runs it.
containerd_version() {
	program=$(readlink "/proc/$(systemctl show --property MainPID --value containerd.service)/exe")
	case ${program##*/} in containerd*) "$program" --version 2>/dev/null | cut -d ' ' -f 3 ;; esac
}

# need HANDLER KIND VALUE...: prints what is lacking, or nothing.
need() {
	case $2 in
	kernel) ! is_before "$(uname -r)" "$3" || echo "$1 needs Linux $3, and this is $(uname -r)" ;;
	device) [ -e "$3" ] || echo "$1 needs $3" ;;
	sysctl)
		value=$(cat "/proc/sys/$(echo "$3" | tr . /)" 2>/dev/null)
		[ "${value:-0}" -ge "$4" ] || echo "$1 needs the sysctl $3 to be $4 or more, not ${value:-0}"
		;;
	containerd) [ -z "$containerd" ] || ! is_before "$containerd" "$3" || echo "$1 needs containerd $3, not $containerd" ;;
	containerd-except)
		[ -z "$containerd" ] || is_before "$containerd" "$3" || is_before "$4" "$containerd" ||
			echo "$1 does not work with containerd $3 to $4, and this is $containerd"
		;;
	esac
}

# check_requirements STATUS
check_requirements() {
	containerd=$(containerd_version)
	lacking=$(each_requirement need)
	[ -z "$lacking" ] || die "$1" "the handler $lacking"
}

# Prints a line for each running pod that uses a handler of the merged version.
pods_in_the_way() {
	merged_handlers=$(state handler | sed -n "s/ $name [a-z]*\$//p")
	if [ -n "$merged_handlers" ] && [ -x "$(state ctr)" ]; then
		for task in $(ask_containerd tasks list --quiet); do
			ask_containerd containers info "$task" |
				sed -n '/"io.cri-containerd.sandbox.metadata"/,/}/s/.*"value": "\(.*\)".*/\1/p' | base64 -d |
				sed -n 's/.*"metadata":{"name":"\([^"]*\)".*"RuntimeHandler":"\([^"]*\)".*/\1 \2/p'
			echo
		done | while read -r pod handler; do
			for each in $merged_handlers; do
				[ "$each" != "$handler" ] || echo "$pod"
			done
		done
	else
		# With nobody to ask, a shim that runs stands for its pod.
		sed -n 's/^ *"shim": "\(.*\)",$/\1/p' "$data/manifest.json" | sort -u | while read -r shim; do
			for process in /proc/[0-9]*; do
				case $(readlink "$process/exe") in
				*"${shim#/usr}" | *"${shim#/usr} (deleted)") echo "the pod of process ${process#/proc/}" ;;
				esac
			done
		done
	fi 2>/dev/null
}

ask_containerd() {
	"$(state ctr)" --address "$(state address)" --connect-timeout 5s --namespace k8s.io "$@"
}

# Their sandboxes could not be deleted once their programs are gone.
check_no_pods() {
	[ -z "$force$baking" ] && [ -d "$data" ] || return 0
	pods=$(pods_in_the_way | tr '\n' ',')
	[ -z "$pods" ] || die $in_use "pods use the handlers of $name: ${pods%,}" "drain the node, or use --force"
}
