# An extension that brings containerd itself. `swaps_containerd` is set while either version of a change does.

# brings_containerd DIRECTORY: whether that data directory is of such an extension.
brings_containerd() {
	has "$1/daemon"
}

# concerns_runtime DIRECTORY: whether the runtime has to restart for that data directory.
concerns_runtime() {
	is_wired "$1" || brings_containerd "$1"
}

# Prints the containerd that the unit names, or nothing if the unit runs a wrapper.
containerd_of_unit() {
	systemctl cat containerd.service 2>/dev/null |
		sed -En 's,^ExecStart=[-@:+!]*(/[^ ]*/containerd)( .*)?$,\1,p' | tail -n 1
}

# Whether the merge has left the node with no containerd to start.
has_lost_containerd() {
	[ -n "$swaps_containerd" ] && ! brings_containerd "$data_root/$name" || return
	[ "$(property LoadState containerd.service)" != not-found ] || return 0
	next_program=$(containerd_of_unit)
	[ -n "$next_program" ] && [ ! -x "$next_program" ]
}

# Prints the directory of each running container. A shim works in one, and containerd keeps them side by side.
running_bundles() {
	for directory in $(for process in $(running_shims); do readlink "$process/cwd"; done | sed 's|/[^/]*$||' | sort -u); do
		for bundle in $(list_directory "$directory"); do
			[ ! -f "$bundle/config.json" ] || printf '%s\n' "$bundle"
		done
	done
}

# pod_of_bundle DIRECTORY: prints NAMESPACE/NAME, or the ID of a container that is in no pod.
pod_of_bundle() {
	about_pod=$(below annotations.io.kubernetes.cri.sandbox- "$(read_json <"$1/config.json")")
	if lookup name "$about_pod"; then
		printf '%s/%s\n' "$(value_of namespace "$about_pod")" "$(value_of name "$about_pod")"
	else
		printf '%s\n' "${1##*/}"
	fi
}

# Prints the containers that the next containerd would kill or forget as it starts. containerd 1 finds a shim
# by the file `address`, which containerd 2 does not write, and each needs the program that started the shim.
stranded_bundles() {
	if has_lost_containerd; then
		running_bundles
		return
	fi
	next_program=$(containerd_of_unit)
	next_version=$("${next_program:-containerd}" --version 2>/dev/null | cut -d ' ' -f 3)
	for bundle in $(running_bundles); do
		shim=$(cat "$bundle/shim-binary-path" 2>/dev/null)
		case ${next_version#v} in 1.*) [ -e "$bundle/address" ] || printf '%s\n' "$bundle" ;; esac
		case $shim in /*) [ -e "$shim" ] || printf '%s\n' "$bundle" ;; esac
	done
}

# Prints why the merged containerd must not start. Only the merge shows which one that is, and the old one still runs.
stranded_pods() {
	[ -n "$swaps_containerd" ] || return 0
	stranded=$(for bundle in $(stranded_bundles); do pod_of_bundle "$bundle"; done | sort -u)
	[ -n "$stranded" ] || return 0
	if has_lost_containerd; then
		message="pods run, and the node would have no containerd"
	else
		message="the next containerd cannot take over pods that this one started"
	fi
	if [ -n "$force" ]; then
		say warning "$message: $(joined "$stranded")"
	else
		echo "$message: $(joined "$stranded"). Drain the node first; --force goes on regardless"
	fi
}

# A daemon whose files have gone with the extension could never be restarted.
stop_lost_containerd() {
	has_lost_containerd || return 0
	shielded systemctl stop containerd.service 2>/dev/null
	systemctl reset-failed containerd.service 2>/dev/null
	runtime='' failed_runtime=''
	look_at_runtime
}

# On a node that ran no containerd, the image's has started with its units.
find_started_containerd() {
	[ -n "$swaps_containerd" ] && [ -z "$runtime" ] || return 0
	find_runtime_of_kind containerd
	[ -z "$runtime" ] || await_runtime
}

# read_containerd_of NAME: sets `own_program` and `own_sha256`, and fails if the extension has no such program.
read_containerd_of() {
	own_program=$(read_file "$data_root/$1/daemon")
	own_sha256=${own_program#*"$tab"} own_program=${own_program%"$tab"*}
	[ -n "$own_program" ]
}

# hidden_containerd NAME: where two extensions have a file, systemd shows that of the one whose name sorts last.
hidden_containerd() {
	read_containerd_of "$1" && [ "$(sha256_of "$own_program")" != "$own_sha256" ] || return 0
	echo "another extension hides the $own_program of $1 behind its own, and a node can run only one of them"
}

hidden_containerds() {
	brings_containerd "$data_root/$name" || return 0
	for data in $(list_directory $data_root); do hidden_containerd "${data##*/}"; done
}

# unit_runs SHA256: each refresh gives a file another inode, so the contents are compared.
unit_runs() {
	for process in $(processes_named containerd); do
		grep -Eqs '/containerd\.service(/|$)' "$process/cgroup" || continue
		[ "$(sha256_of "$process/exe")" != "$1" ] || return 0
	done
	return 1
}

# Prints the programs of the node's default handler that the runtime does not find.
missing_default_programs() {
	default_handler=$(value_of containerd.defaultRuntimeName "$cri_config")
	table=$(below "containerd.runtimes.$default_handler." "$cri_config" |
		sed "/$tab\$/d; s/^runtimeType$tab/runtime_type$tab/; s/^runtimePath$tab/shim$tab/")
	for program in $(programs_of "$table"); do
		find_program "$program" >/dev/null || printf '%s\n' "$program"
	done
}

# containerd_fault NAME: prints why the containerd that the merged extension brings does not serve the node.
containerd_fault() {
	[ "$runtime_kind" = containerd ] && brings_containerd "$data_root/$1" || return 0
	if [ "$(property LoadState containerd.service)" = not-found ]; then
		echo "neither the image nor the node has a containerd.service"
	fi
	[ -n "$runtime" ] || return 0
	if read_containerd_of "$1" && ! unit_runs "$own_sha256"; then
		hidden_containerd "$1"
		echo "containerd.service runs $(readlink "/proc/$runtime_pid/exe"), which is not the image's $own_program"
	fi
	case $cri_code in 0 | "$cannot_ask") ;; *) echo "$cri_error" ;; esac
	for program in $(missing_default_programs); do
		echo "containerd's default handler needs $program, which neither the image nor the node has"
	done
}
