# Where the containerd of `runtime_pid` listens.

# containerd serves ttrpc beside gRPC, under the same name with a suffix.
served_socket() {
	# shellcheck disable=SC2012 # the links' targets are wanted
	ls -l "/proc/$runtime_pid/fd" 2>/dev/null | awk -v table="/proc/$runtime_pid/net/unix" '
		{ is_open[$NF] = 1 }
		END {
			while ((getline <table) > 0) if (("socket:[" $7 "]") in is_open) serves[$8] = 1
			for (path in serves) if ((path ".ttrpc") in serves) { print path; exit }
		}'
}
