# What a node gets from its network and its cluster, and the machine of a test has to be given.
stand_in_image=nodegraft.invalid/stand-in:1
stand_in_network='{"cniVersion": "0.4.0", "name": "nodegraft-test", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "192.0.2.0/24"}}]}'

# Prints the name under which containerd looks for its pause image. containerd 2 does not tell it through CRI.
pause_image_name() {
	{
		value_of sandboxImage "$cri_config" || CONFIG=$(value_of config "$state") awk "$toml_reader"'
			BEGIN {
				read_lines(ENVIRON["CONFIG"])
				parse()
				print get(path_of("plugins.\"io.containerd.cri.v1.images\".pinned_images.sandbox"))
			}'
	} | awk -F / 'NF {
		if (NF == 1) $0 = "library/" $0
		if ($1 !~ /[.:]/ && $1 != "localhost") $0 = "docker.io/" $0
		if ($NF !~ /:/) $0 = $0 ":latest"
		sub(/:[^:\/@]*@/, "@")
		print
	}'
}

# Runtimes other than containerd itself have to bring their pause image.
provide_pause_image() {
	[ "$runtime_kind" = containerd ] || return 0
	find_store
	pause_image=$(pause_image_name)
	stored=$(ctr_images list --quiet) || return 0
	if [ -z "$pause_image" ] || is_among "$pause_image" "$stored"; then return; fi
	say stand-in "the pause image $pause_image"
	trouble=$(change_store import --no-unpack "${0%/*}/pause.tar" && change_store tag $stand_in_image "$pause_image") ||
		say warning "$trouble"
}

# provide_pod_network HANDLERS: a cluster's network comes with a DaemonSet, but most disks have CNI's own plugins.
provide_pod_network() {
	! is_network_ready || return 0
	networks=$(for handler in '' $1; do network_for "$handler"; done)
	is_among pod "$networks" && directory=$(value_of cni.confDir "$cri_config") || return 0
	say stand-in "the pod network"
	mkdir -p "$directory" && echo "$stand_in_network" >"$directory/00-nodegraft-test.conflist"
	for _ in 1 2 3 4 5; do
		ask_status
		! is_network_ready || break
		sleep 2
	done
}
