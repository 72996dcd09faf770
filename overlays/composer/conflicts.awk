# Settings that are right alone, and wrong beside those of the node or of another extension.
# set_by[path] is the extension that set a key. containerd itself finds the faults that are not here.

# A key at or below `path` that has a value and is named `name`, or any such key if `name` is "".
function find_value(path, name,    i, key, found) {
	for (i = 1; i <= children[path] && found == ""; i++) {
		key = path SUBSEP child[path, i]
		if (has(key, "table")) found = find_value(key, child[path, i] == name ? "" : name)
		else if (name == "" && has(key, "value")) found = key
	}
	return found
}

function origin(path) {
	return (path in set_by) ? "the extension " set_by[path] : "the node"
}

# Leaves out the extension that set one of two keys. If extensions set both, the later one gives way.
function refuse_together(first, second,    swapped) {
	if (!(second in set_by) || ((first in set_by) && set_by[first] "" > set_by[second] "")) {
		swapped = first
		first = second
		second = swapped
	}
	if (second in set_by)
		leave_out(set_by[second], "its key " dotted(second) " cannot be set beside " dotted(first) ", which " origin(first) " sets")
}

function check_registry(    registry, config_path, inline) {
	registry = images SUBSEP "registry"
	config_path = registry SUBSEP "config_path"
	if (get(config_path) == "") return
	inline = find_value(registry, "mirrors")
	if (inline == "" && schema == 2) inline = find_value(registry SUBSEP "configs", "tls")
	if (inline != "") refuse_together(inline, config_path)
}

function check_default_handler(    path) {
	path = parent(runtimes) SUBSEP "default_runtime_name"
	if ((path in set_by) && !has(default_table(), "table"))
		leave_out(set_by[path], "its key " dotted(path) " names the handler " get(path) ", which this node does not have")
}

# From 2.1, any of these settings makes containerd pull images itself, and not through its transfer service.
# Gives the first that is set, or "".
function local_pull_cause(    causes, count, i, key) {
	count = split("use_local_image_pull true discard_unpacked_layers true disable_snapshot_annotations false image_pull_with_sync_fs true", causes, " ")
	for (i = 1; i < count; i += 2)
		if (get(images SUBSEP causes[i]) == causes[i + 1]) return images SUBSEP causes[i]
	if (get(images SUBSEP "max_concurrent_downloads") != "3") return images SUBSEP "max_concurrent_downloads"
	count = split("mirrors configs auths", causes, " ")
	for (i = 1; i <= count && key == ""; i++) key = find_value(images SUBSEP "registry", causes[i])
	return key
}

function pulls_locally() {
	return local_pull_cause() != ""
}

# Whether the extensions would make containerd pass mirrors by. Its transfer service takes a list of
# directories in config_path for one name, and an empty config_path stands for such a list.
function loses_mirrors(config_path, node_pulled_locally) {
	if (pulls_locally() || (get(config_path) != "" && get(config_path) !~ /:/)) return 0
	if (node_pulled_locally) return 1
	return get(config_path) != "" && ((config_path in set_by) || ((images SUBSEP "discard_unpacked_layers") in set_by))
}

# Only the transfer service runs these programs, which decide whether an image may be pulled.
function has_image_verifiers(    directory, names) {
	directory = get(path_of("plugins.'io.containerd.image-verifier.v1.bindir'.bin_dir"))
	return directory != "" && list_directory(directory, names) > 0
}

# A drop-in that sets use_local_image_pull itself means to do without the transfer service.
function keep_image_verifiers(node_pulled_locally,    local_pull, cause) {
	local_pull = images SUBSEP "use_local_image_pull"
	if (node_pulled_locally || !has(local_pull, "value")) return
	cause = local_pull_cause()
	if (cause != local_pull && (cause in set_by) && has_image_verifiers())
		leave_out(set_by[cause], "its key " dotted(cause) " would switch the node's image verifiers off")
}

function keep_mirrors(node_pulled_locally,    local_pull, config_path) {
	local_pull = images SUBSEP "use_local_image_pull"
	config_path = images SUBSEP "registry" SUBSEP "config_path"
	# Before 2.1, containerd has no such key, and always pulls by itself.
	if (!has(local_pull, "value") || !loses_mirrors(config_path, node_pulled_locally)) return
	if (!node_pulled_locally && (config_path in set_by) && has_image_verifiers())
		leave_out(set_by[config_path], "its registry settings need use_local_image_pull, which would switch the node's image verifiers off")
	if (!(local_pull in set_by)) {
		put(local_pull, "value", "true")
		warn("use_local_image_pull is set, because containerd would otherwise ignore the mirrors in a list of directories in registry.config_path")
	} else if (get(config_path) != "") refuse_together(config_path, local_pull)
}
