# Gives each registry that the extensions name a hosts.toml under $REGISTRIES, which goes first in config_path.
# containerd reads only the first directory that it finds for a registry, so the file also has what the node gives it.
# It refuses inline mirrors and TLS settings beside a config_path, so those become such files too.
# `hosts` is the root of the hosts.toml that is being made.

function shell_word(word) {
	gsub(/'/, "'\"'\"'", word)
	return "'" word "'"
}

function toml_string(string) {
	return string ~ /^[A-Za-z0-9_-]+$/ ? "\"" string "\"" : spell("'" string "'")
}

# The path of a key below a table.
function below(table, key) {
	return table SUBSEP spell("'" key "'")
}

# Fills names[] with what a directory holds, and gives their number.
function list_directory(directory, names,    command, name, count) {
	command = "ls -A -- " shell_word(directory "/") " 2>/dev/null"
	while ((command | getline name) > 0) names[++count] = name
	close(command)
	return count + 0
}

function run_or_fail(command) {
	if (system(command)) fail("cannot write to " ENVIRON["REGISTRIES"])
}

function add_registry(registry) {
	if (registry in is_registry) return
	is_registry[registry] = 1
	all_registries[++all_registry_count] = registry
}

# Puts a value at the front of a list, which may be absent or a single value so far.
function prepend(path, value,    others) {
	if (!has(path, "value")) others = "]"
	else if (text[path] ~ /^\[/) others = ", " substr(text[path], 2)
	else others = ", " text[path] "]"
	put(path, "value", "[" value others)
}

# The node's config_path. From 2.2, which added the key that is asked for here, an empty one has a meaning.
function node_config_path(    written) {
	written = get(images SUBSEP "registry" SUBSEP "config_path")
	if (written != "" || has_inline_hosts) return written
	if (!has(path_of("plugins.'io.containerd.transfer.v1.local'.max_concurrent_unpacks"), "value")) return ""
	return "/etc/containerd/certs.d:/etc/docker/certs.d"
}

# Notes what the directories of config_path hold. A `_default` of ours would hide it all, so then each registry counts.
function list_node_directories(config_path,    i, j, names, registry) {
	root_count = split(config_path, roots, ":")
	for (i = 1; i <= root_count; i++) {
		if (roots[i] == "") continue
		for (j = list_directory(roots[i], names); j > 0; j--) {
			registry = names[j]
			in_root[i, registry] = 1
			if (match(registry, /_[0-9]+_$/)) registry = substr(registry, 1, RSTART - 1) ":" substr(registry, RSTART + 1, RLENGTH - 2)
			if ("_default" in registry_setter) add_registry(registry)
		}
	}
}

# The directory that containerd would read for a registry without the extensions, or "".
function node_directory(registry,    names, i, j) {
	names[1] = names[2] = registry
	if (match(registry, /:[0-9]+$/)) names[1] = substr(registry, 1, RSTART - 1) "_" substr(registry, RSTART + 1) "_"
	names[3] = "_default"
	for (i = 1; i <= root_count; i++)
		for (j = 1; j <= 3; j++)
			if ((i, names[j]) in in_root) return roots[i] "/" names[j]
	return ""
}

# The files that a hosts.toml names are relative to its directory, which ours is not.
function anchor_files(path, directory,    anchored, file) {
	if (!has(path, "value")) return
	rest = text[path]
	while (match(rest, /["']/)) {
		anchored = anchored take(RSTART - 1)
		file = take_value()
		if (unquote(file) ~ /^[^\/]/) file = toml_string(directory "/" unquote(file))
		anchored = anchored file
	}
	text[path] = anchored rest
}

# A directory without a hosts.toml has Docker's layout: CAs in *.crt, and a client's *.cert beside its *.key.
function read_docker_layout(directory,    names, is_there, count, i, key) {
	count = list_directory(directory, names)
	for (i = 1; i <= count; i++) is_there[names[i]] = 1
	for (i = count; i > 0; i--) {
		if (names[i] ~ /\.crt$/) prepend(hosts SUBSEP "ca", toml_string(names[i]))
		key = names[i]
		if (sub(/\.cert$/, ".key", key))
			prepend(hosts SUBSEP "client", "[" toml_string(names[i]) ", " toml_string((key in is_there) ? key : "") "]")
	}
}

function read_node_hosts(registry,    directory, tables, i, table) {
	if ((directory = node_directory(registry)) == "") return
	failure_prefix = "left_out=" registry_setter[registry] " its settings for " registry " cannot be added to " directory "/hosts.toml: "
	read_lines(directory "/hosts.toml")
	if (line_count) parse(hosts)
	else read_docker_layout(directory)
	failure_prefix = ""
	tables = hosts SUBSEP "host"
	for (i = 0; i <= children[tables]; i++) {
		table = i ? tables SUBSEP child[tables, i] : hosts
		anchor_files(table SUBSEP "ca", directory)
		anchor_files(table SUBSEP "client", directory)
	}
}

function list_inline_registries(    i, name) {
	for (i = 1; i <= children[inline_mirrors]; i++) {
		name = unquote(child[inline_mirrors, i])
		add_registry(name == "*" ? "_default" : name)
	}
	for (i = 1; i <= children[inline_configs]; i++) {
		name = unquote(child[inline_configs, i])
		if (has(below(inline_configs, name) SUBSEP "tls", "table")) add_registry(name == "registry-1.docker.io" ? "docker.io" : name)
	}
}

function host_of(address) {
	sub(/^[^\/]*\/\//, "", address)
	sub(/\/.*/, "", address)
	return address
}

# Inline TLS settings belong to the host that is dialled, whichever registry it serves.
function read_inline_tls(table, host,    tls) {
	tls = below(inline_configs, host) SUBSEP "tls" SUBSEP
	if (get(tls "insecure_skip_verify") == "true") put(table SUBSEP "skip_verify", "value", "true")
	if (get(tls "ca_file") != "") prepend(table SUBSEP "ca", text[tls "ca_file"])
	if (get(tls "cert_file") != "" && has(tls "key_file", "value"))
		prepend(table SUBSEP "client", "[" text[tls "cert_file"] ", " text[tls "key_file"] "]")
}

# An inline endpoint's path is the root of the API, where a hosts.toml would add /v2.
function read_inline_hosts(registry,    table, endpoints, count, i, address, tables) {
	table = below(inline_mirrors, registry)
	if (!has(table, "table")) table = below(inline_mirrors, "*")
	tables = hosts SUBSEP "host"
	count = get_strings(table SUBSEP "endpoint", endpoints)
	for (i = 1; i <= count; i++) {
		address = endpoints[i]
		if (address !~ /:\/\//) address = (address ~ /^(localhost|127\.[0-9.]+|\[::1\])([:\/]|$)/ ? "http://" : "https://") address
		put(below(tables, address) SUBSEP "capabilities", "value", PULL_ONLY)
		if (address ~ /:\/\/.*\//) put(below(tables, address) SUBSEP "override_path", "value", "true")
	}
	for (i = 1; i <= children[tables]; i++) read_inline_tls(tables SUBSEP child[tables, i], host_of(unquote(child[tables, i])))
	read_inline_tls(hosts, registry == "docker.io" ? "registry-1.docker.io" : registry)
}

function add_cas(table, registry,    i) {
	for (i = ca_count[registry]; i > 0; i--) prepend(table SUBSEP "ca", ca[registry, i])
}

# What the node says of the same mirror stays. With a CA, containerd would try TLS on an http:// address.
function complete_mirror(table, address, registry) {
	if (!has(table SUBSEP "capabilities", "value")) put(table SUBSEP "capabilities", "value", PULL_ONLY)
	if (address ~ /:\/\/.*\/v2\//) put(table SUBSEP "override_path", "value", "true")
	if (address ~ /^"https:/) add_cas(table, registry)
}

function write_hosts(registry,    directory, tables, i) {
	hosts = SUBSEP "the hosts of " registry
	tables = hosts SUBSEP "host"
	# containerd 1 refuses a file without this table. Mirrors are tried in the order of their tables.
	put(tables, "table")
	for (i = 1; i <= mirror_count[registry]; i++) put(tables SUBSEP mirror[registry, i], "table")
	if (has_inline_hosts) read_inline_hosts(registry)
	else read_node_hosts(registry)
	for (i = 1; i <= mirror_count[registry]; i++) complete_mirror(tables SUBSEP mirror[registry, i], mirror[registry, i], registry)
	add_cas(hosts, registry)

	directory = ENVIRON["REGISTRIES"] "/" registry
	run_or_fail("mkdir -p " shell_word(directory))
	write_table(hosts, directory "/hosts.toml", hosts)
	if (close(directory "/hosts.toml")) fail("cannot write to " directory)
	remove(hosts)
}

# A link keeps a registry that only the node names as it is, with later edits.
function link_node_directory(registry) {
	run_or_fail("ln -s " shell_word(node_directory(registry)) " " shell_word(ENVIRON["REGISTRIES"] "/" registry))
}

# Inline mirrors made containerd 2.1 pull by itself, which it goes on doing.
function drop_inline_hosts(node_pulled_locally,    i, local_pull) {
	remove(inline_mirrors)
	for (i = 1; i <= children[inline_configs]; i++) remove(inline_configs SUBSEP child[inline_configs, i] SUBSEP "tls")
	local_pull = images SUBSEP "use_local_image_pull"
	if (node_pulled_locally && has(local_pull, "value")) put(local_pull, "value", "true")
}

function apply_registries(node_pulled_locally,    config_path, own_path, i, registry) {
	if (!registry_count) return
	PULL_ONLY = "[\"pull\", \"resolve\"]"
	config_path = images SUBSEP "registry" SUBSEP "config_path"
	inline_mirrors = images SUBSEP "registry" SUBSEP "mirrors"
	inline_configs = images SUBSEP "registry" SUBSEP "configs"
	has_inline_hosts = get(config_path) == "" && (!is_empty(inline_mirrors) || find_value(inline_configs, "tls") != "")
	own_path = node_config_path()

	for (i = 1; i <= registry_count; i++) add_registry(registries[i])
	if (has_inline_hosts) list_inline_registries()
	else list_node_directories(own_path)
	for (i = 1; i <= all_registry_count; i++) {
		registry = all_registries[i]
		# An inline table of such a name matches no image, and could be no directory.
		if (registry ~ /\/|^\.*$/) continue
		if (has_inline_hosts || (registry in registry_setter)) write_hosts(registry)
		else link_node_directory(registry)
	}
	if (has_inline_hosts) drop_inline_hosts(node_pulled_locally)
	put(config_path, "value", toml_string(ENVIRON["REGISTRIES"] (own_path == "" ? "" : ":" own_path)))
	set_by[config_path] = registry_setter[registries[1]]
}
