# Changes that running pods would not survive.

# Shims outlive the daemon, so pods may run while nothing answers.
running_shims() {
	processes_named 'containerd-shim.*|conmon'
}

# Whether the next refresh replaces or removes what is merged of extension $1.
is_stale() {
	is_merged "$1" || return
	stale_place=$(places_of "$1" | head -n 1)
	[ -n "$stale_place" ] || return 0
	on_disk=$(manifest_in "$stale_place" "$1")
	[ $? != 2 ] && [ "$on_disk" != "$(active_manifest "$1")" ]
}

# Prints the pods that use a handler of the version in /usr of extension $1, as CRI lists them.
users_of() {
	names=$(handlers_in "$(active_manifest "$1" | read_manifest)")
	for pod in $ready_pods; do
		handler=${pod#*"$tab"}
		[ -n "$handler" ] || handler=$(value_of containerd.defaultRuntimeName "$cri_config")
		! is_among "${handler:-?}" "$names" || echo "${pod%"$tab"*} ($handler)"
	done
}

# With nobody to ask, a shim that runs stands for its pod.
shim_users_of() {
	theirs=$(active_manifest "$1" | read_manifest)
	for handler in $(handlers_in "$theirs"); do
		shim=$(programs_of "$(handler_in "$handler" "$theirs")" | head -n 1)
		for process in $(running_shims); do
			case $(readlink "$process/exe") in
			*"/${shim##*/}" | *"/${shim##*/} (deleted)") echo "perhaps the pod of process ${process#/proc/} ($handler)" ;;
			esac
		done
	done
}

# pod_obstacle CHANGES: prints why the change must wait. CHANGES is empty if the same version stays.
pod_obstacle() {
	if [ "$cri_code" = 0 ] && ready_pods=$(list_ready_pods); then
		find_users=users_of
	else
		find_users=shim_users_of ready_pods=$(running_shims)
	fi
	[ -n "$ready_pods" ] || return 0
	kill_mode_obstacle
	# A copy's files cannot be put back once it is known which containerd comes next.
	if [ -n "$swaps_containerd" ] && is_copied; then echo "pods run under the containerd of $name"; fi
	users=$([ -z "$1" ] || $find_users "$name" | sort)
	if [ -n "$users" ]; then
		echo "pods use the handlers of $name: $(joined "$users")"
	else
		# Repairing a version stops its units too.
		snapshotter_obstacle "$name"
	fi
	for data in $(list_directory $data_root); do
		[ "${data##*/}" = "$name" ] || stale_obstacle "${data##*/}"
	done
}

# stale_obstacle NAME: a refresh also brings in whatever has happened to another extension's image.
stale_obstacle() {
	users=$(joined "$($find_users "$1" | sort)")
	[ -n "$users$(snapshotters_of "$1")" ] || brings_containerd "$data_root/$1" || return 0
	is_stale "$1" || return 0
	if [ -n "$users" ]; then
		echo "pods use the handlers of $1, which has changed on disk: $users"
	elif brings_containerd "$data_root/$1"; then
		echo "pods run under the containerd of $1, which has changed on disk"
	else
		users=$(joined "$(snapshotter_users_of "$1")")
		[ -z "$users" ] || echo "pods use the snapshotter of $1, which has changed on disk: $users"
	fi
}

# CRI-O keeps pods outside its unit.
kill_mode_obstacle() {
	[ -n "$runtime" ] && [ -n "$restarts" ] && [ "$runtime_kind" != crio ] || return 0
	case $kill_mode in process | none) return ;; esac
	[ -z "$(running_shims)" ] || echo "restarting $runtime would kill every pod, since it has KillMode=$kill_mode and not KillMode=process"
}

# check_pods CHANGES
check_pods() {
	[ -z "$baking" ] || return 0
	refuse_for_pods "$(pod_obstacle "$1")"
}

# refuse_for_pods OBSTACLES
refuse_for_pods() {
	[ -n "$1" ] || return 0
	[ -n "$force" ] || die $in_use "$(joined "$1" '; ')" "drain the node; --force goes on regardless"
	say warning "$(joined "$1" '; '); a reboot clears what such pods leave"
}
