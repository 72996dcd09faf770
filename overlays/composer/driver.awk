# Finds the cgroup driver that a configuration stands for.

# The cgroup driver that a handler's table stands for, or "".
function driver_of(table,    type, options, i, key) {
	type = get(table SUBSEP "runtime_type")
	options = table SUBSEP "options"
	if (schema == 2 && type == "io.containerd.runtime.v1.linux") return get(cri SUBSEP "systemd_cgroup") == "true" ? "systemd" : "cgroupfs"
	if (type != "io.containerd.runc.v2" && !(schema == 2 && type == "io.containerd.runc.v1")) return ""
	if (!has(options, "table")) return schema == 2 && table == default_table() ? "cgroupfs" : ""
	for (i = 1; i <= children[options]; i++) {
		key = child[options, i]
		if (tolower(key) == "systemdcgroup" && get(options SUBSEP key) == "true") return "systemd"
	}
	return "cgroupfs"
}

function default_table(    obsolete) {
	obsolete = parent(runtimes) SUBSEP "default_runtime"
	if (schema == 2 && get(obsolete SUBSEP "runtime_type") != "") return obsolete
	return runtimes SUBSEP spell("'" get(parent(runtimes) SUBSEP "default_runtime_name") "'")
}

# containerd 2 reports the driver of the default handler, else of the first by name that has one,
# else systemd. containerd 1 reports none, and there runc without options uses cgroupfs.
function reported_driver(    found, i, own, name, first) {
	if ((found = driver_of(default_table())) != "") return found
	for (i = 1; i <= children[runtimes]; i++) {
		name = unquote(child[runtimes, i])
		own = driver_of(runtimes SUBSEP child[runtimes, i])
		if (own != "" && (found == "" || name "" < first "")) {
			first = name
			found = own
		}
	}
	return found != "" ? found : schema == 2 ? "cgroupfs" : "systemd"
}
