# The pods whose files an extension's snapshotter serves. They lose them when its unit stops.

# snapshotters_of NAME: prints the proxy plugins that the version in /usr gives containerd. The node's own
# configuration may name the plugin instead, so a unit such as soci-snapshotter.service counts too.
snapshotters_of() {
	{
		for file in $(list_directory "$data_root/$1" 'containerd.[0-9]*'); do read_file "$file"; done |
			sed -En 's/^(set |\[)proxy_plugins\.("([^"]*)"|([^]. "]+)).*/\3\4/p'
		units_of "$1" | sed -n 's/-snapshotter.*\.service$//p'
	} | sort -u
}

# snapshotter_of_pod ID SNAPSHOTTERS: prints the one of them that the sandbox or a running container is on.
# A container that has restarted may be on another snapshotter than its sandbox.
snapshotter_of_pod() {
	for part in "PodSandbox$tab$1" $(below "$1$tab" "$running_containers" | sed "s/^/Container$tab/"); do
		used=$(snapshotter_of "${part%"$tab"*}" "${part#*"$tab"}")
		if is_among "${used:-?}" "$2"; then
			printf '%s\n' "$used"
			return
		fi
	done
	return 1
}

# snapshotter_users_of NAME [HANDLERS]: prints the first few such pods, but for those of these handlers.
snapshotter_users_of() (
	snapshotters=$(snapshotters_of "$1") count=0
	[ -n "$snapshotters" ] || exit 0
	if [ "$cri_code" != 0 ] || ! pods=$(list_sandboxes) || ! running_containers=$(list_running_containers); then
		[ -z "$(running_shims)" ] || echo "perhaps any that runs, since CRI cannot be asked"
		exit 0
	fi
	for pod in $(printf '%s\n' "$pods" | only_ready_pods); do
		id=${pod%%"$tab"*} pod=${pod#*"$tab"}
		handler=${pod#*"$tab"}
		! is_among "${handler:-?}" "${2-}" || continue
		snapshotter=$(snapshotter_of_pod "$id" "$snapshotters") || continue
		count=$((count + 1))
		[ $count -le 5 ] || { echo "and more" && break; }
		echo "${pod%"$tab"*} ($snapshotter)"
	done
)

# snapshotter_obstacle NAME [HANDLERS]
snapshotter_obstacle() {
	users=$(joined "$(snapshotter_users_of "$@")")
	[ -z "$users" ] || echo "pods use the snapshotter of $1: $users"
}
