# Reads containerd's dump, and mends what containerd would not read back the same.

# containerd 2 prints what it has read so far when an import is missing, though it would not start.
# The dump does not say which file a relative path is from, so only those of $CONFIG are judged.
function require_imports(    files, i, file, directory, read) {
	directory = ENVIRON["CONFIG"]
	sub("[^/]*$", "", directory)
	for (i = get_strings(SUBSEP "imports", files); i > 0; i--) {
		file = files[i]
		if (file ~ /[*\\]/ || (file !~ /^\// && !index(own_file, "\"" file "\"") && !index(own_file, "'" file "'"))) continue
		if (file !~ /^\//) file = directory file
		if ((getline read <file) < 0) fail("the node's configuration imports " file ", which does not exist")
		close(file)
	}
}

# containerd 1 keeps schema 1's short names in its dump, and then refuses them.
function lengthen_plugin_names(path,    names, count, i, known, type) {
	known = " cgroups=monitor.v1 linux=runtime.v1 task=runtime.v2 shim=runtime.v2 scheduler=gc.v1 bolt=metadata.v1" \
		" nri=nri.v1 walking=differ.v1 local=transfer.v1 otlp=tracing.processor.v1 deprecations=warning.v1 "
	count = get_strings(path, names)
	for (i = 1; i <= count; i++) {
		if (names[i] ~ /\./) continue
		if (names[i] ~ /^(aufs|blockfile|btrfs|devmapper|native|overlayfs|zfs)$/) type = "snapshotter.v1"
		else if (names[i] ~ /^(opt|restart|tracing)$/) type = "internal.v1"
		else if (names[i] ~ /-service$/) type = "service.v1"
		else if (index(known, " " names[i] "=")) {
			type = substr(known, index(known, " " names[i] "=") + length(names[i]) + 2)
			sub(/ .*/, "", type)
		} else type = "grpc.v1"
		names[i] = "io.containerd." type "." names[i]
	}
	if (count) set_strings(path, names, count)
}

# containerd 1 prints an empty table of options also for a handler that has none.
function drop_empty_options(table,    i, name, options) {
	for (i = 1; i <= children[table]; i++) {
		name = child[table, i]
		options = table SUBSEP name SUBSEP "options"
		if (name == "runtimes") drop_empty_options(table SUBSEP name)
		else if (has(options, "table") && is_empty(options) && !index(own_file, name ".options]")) remove(options)
	}
}

# Whether the node's file gives the ttrpc server a table, itself or through a socket in an older schema.
function node_configures_ttrpc(ttrpc,    file, found) {
	file = SUBSEP "the node's file"
	read_lines(ENVIRON["CONFIG"])
	parse(file)
	found = (file ttrpc) in kind || get(file path_of("ttrpc.address")) != "" || get(file path_of("grpc.address")) != ""
	remove(file)
	return found
}

# From schema 4, --address moves the ttrpc socket only if there is no table for it, and a dump always has one.
function drop_default_ttrpc(    ttrpc) {
	ttrpc = path_of("plugins.'io.containerd.server.v1.ttrpc'")
	if (get(ttrpc SUBSEP "address") != "/run/containerd/containerd.sock.ttrpc") return
	if (get(ttrpc SUBSEP "uid") + get(ttrpc SUBSEP "gid") == 0 && !node_configures_ttrpc(ttrpc)) remove(ttrpc)
}

function read_dump() {
	while ((getline rest <ENVIRON["CONFIG"]) > 0) own_file = own_file rest
	close(ENVIRON["CONFIG"])
	read_configuration("/dev/stdin")
	if (!has(runtimes, "table") || contains(SUBSEP "disabled_plugins", CRI_PLUGIN))
		fail("the node's configuration disables CRI, or its containerd has none")
	if (schema > 2) require_imports()
	remove(SUBSEP "imports")
	if (schema > 3) drop_default_ttrpc()
	if (schema > 2) return
	lengthen_plugin_names(SUBSEP "disabled_plugins")
	lengthen_plugin_names(SUBSEP "required_plugins")
	drop_empty_options(parent(runtimes))
}
