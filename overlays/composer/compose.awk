# Lays extensions over containerd's dump of the node's configuration. Runs with toml.awk.
# The dump comes on standard input, and the arguments are the extensions' data folders.
# Writes the result to $COMPOSED, and prints the lines of the state that describe it.

function warn(message) {
	print "warning=" message
}

# Takes the first word off `rest`.
function take_word(    word) {
	match(rest, /^[^ ]*/)
	word = take(RLENGTH)
	skip_space()
	return word
}

# Reads an extension's instructions for the newest schema that is not newer than the dump's.
function load(folder,    name, data_schema, file, verb, handler, count) {
	sub(/\/$/, "", folder)
	name = folder
	sub(/.*\//, "", name)
	for (data_schema = schema; data_schema >= 2 && !count; data_schema--) {
		file = folder "/containerd." data_schema
		while ((getline rest <file) > 0) {
			count++
			verb = take_word()
			if (verb == "handler") claim(name)
			else if (verb == "runtime") {
				handler = take_word()
				if (owner[handler] == name) runtime_line[handler, ++runtime_lines[handler]] = rest
			} else if (verb ~ /^(set|append|where)$/) {
				setting[++settings] = verb " " rest
				setter[settings] = name
			} else if (verb !~ /^(#|$)/) fail(file " is damaged")
		}
		close(file)
	}
	if (count) print "extension=" name
}

# Extensions come in order of name, and the last wins, as it does among the files of a merge.
function claim(extension,    handler) {
	handler = take_word()
	if (handler in owner) warn("the extensions " owner[handler] " and " extension " both have the handler " handler "; that of " extension " is used")
	else handlers[++handler_count] = handler
	owner[handler] = extension
	wanted_driver[handler] = take_word()
	runtime_lines[handler] = 0
}

function set_strings(path, items, count,    i, list) {
	for (i = 1; i <= count; i++) list = list (i > 1 ? ", " : "") "\"" items[i] "\""
	put(path, "value", "[" list "]")
}

function contains(path, item,    items, i) {
	for (i = get_strings(path, items); i > 0; i--)
		if (items[i] == item) return 1
	return 0
}

function append(path, item,    items, count) {
	if (contains(path, item)) return
	count = get_strings(path, items)
	items[++count] = item
	set_strings(path, items, count)
}

function apply_settings(report,    i, verb, path, value) {
	for (i = 1; i <= settings; i++) {
		rest = setting[i]
		verb = take_word()
		if (verb == "where") {
			if (!(take_path() in kind)) continue
			verb = take_word()
		}
		path = take_path()
		expect("=")
		value = take_value()
		if (verb == "append") {
			append(path, substr(value, 2, length(value) - 2))
			continue
		}
		if (report && (path in set_by) && set_by[path] != setter[i] && text[path] != value)
			warn("the extensions " set_by[path] " and " setter[i] " both set " dotted(path) "; the value of " setter[i] " is used")
		if (report) set_by[path] = setter[i]
		put(path, "value", value)
	}
}

function apply_handlers(may_force,    i, j, handler, when) {
	for (i = 1; i <= handler_count; i++) {
		handler = handlers[i]
		driver[handler] = may_force && wanted_driver[handler] != "auto" ? wanted_driver[handler] : node_driver
		remove(runtimes SUBSEP handler)
		for (j = 1; j <= runtime_lines[handler]; j++) {
			rest = runtime_line[handler, j]
			when = take_word()
			if (when == "always" || when == driver[handler]) take_pair(runtimes SUBSEP handler)
		}
	}
	# Drop-ins may have keys for these handlers too.
	apply_settings(0)
}

# The cgroup driver that one handler stands for, or "".
function driver_of(handler,    type, options, i, key) {
	type = get(runtimes SUBSEP handler SUBSEP "runtime_type")
	options = runtimes SUBSEP handler SUBSEP "options"
	if (schema == 2 && type == "io.containerd.runtime.v1.linux") return get(cri SUBSEP "systemd_cgroup") == "true" ? "systemd" : "cgroupfs"
	if (type != "io.containerd.runc.v2" && !(schema == 2 && type == "io.containerd.runc.v1")) return ""
	if (!has(options, "table")) return schema == 2 && handler == default_handler() ? "cgroupfs" : ""
	for (i = 1; i <= children[options]; i++) {
		key = child[options, i]
		if (tolower(key) == "systemdcgroup" && get(options SUBSEP key) == "true") return "systemd"
	}
	return "cgroupfs"
}

function default_handler() {
	return spell("'" get(parent(runtimes) SUBSEP "default_runtime_name") "'")
}

# containerd 2 reports the driver of the default handler, else of the first by name that has one,
# else systemd. containerd 1 reports none, and there runc without options uses cgroupfs.
function reported_driver(    found, i, handler, name, first) {
	if ((found = driver_of(default_handler())) != "") return found
	for (i = 1; i <= children[runtimes]; i++) {
		name = handler = child[runtimes, i]
		gsub(/"/, "", name)
		if (driver_of(handler) != "" && (found == "" || name "" < first "")) {
			first = name
			found = driver_of(handler)
		}
	}
	return found != "" ? found : schema == 2 ? "cgroupfs" : "systemd"
}

# containerd 1 keeps schema 1's short names in its dump, and then refuses them.
function lengthen_plugin_names(path,    names, count, i, j, plugins, id, found, long, total) {
	plugins = SUBSEP "plugins"
	count = get_strings(path, names)
	for (i = 1; i <= count; i++) {
		found = names[i] ~ /\./
		if (found) long[++total] = names[i]
		for (j = 1; j <= children[plugins] && names[i] !~ /\./; j++) {
			id = child[plugins, j]
			gsub(/"/, "", id)
			if (substr(id, length(id) - length(names[i])) == "." names[i]) {
				long[++total] = id
				found = 1
			}
		}
		if (!found) long[++total] = "io.containerd." (names[i] ~ /-service$/ ? "service" : names[i] ~ /^(aufs|btrfs|zfs|devmapper)$/ ? "snapshotter" : "grpc") ".v1." names[i]
	}
	if (count) set_strings(path, long, total)
}

# Undoes what containerd 1 adds to or breaks in a dump.
function mend_schema_2(    i, options) {
	lengthen_plugin_names(SUBSEP "disabled_plugins")
	lengthen_plugin_names(SUBSEP "required_plugins")
	# A shim tells no options from empty ones, and the dump shows both as an empty table.
	for (i = 1; i <= children[runtimes]; i++) {
		options = runtimes SUBSEP child[runtimes, i] SUBSEP "options"
		if (has(options, "table") && is_empty(options)) remove(options)
	}
}

function report_handlers(    i, handler, wanted) {
	for (i = 1; i <= handler_count; i++) {
		handler = handlers[i]
		wanted = wanted_driver[handler]
		print "handler=" handler " " owner[handler] " " driver[handler]
		if (wanted != "auto" && wanted != node_driver)
			warn("the extension " owner[handler] " forces the cgroup driver " wanted " on the handler " handler ", but the node's is " node_driver \
				(driver[handler] == wanted ? "" : "; it gets the node's, or containerd would report another to kubelet"))
	}
}

function socket_address(    address) {
	if (ENVIRON["ADDRESS"] != "") return ENVIRON["ADDRESS"]
	address = get(path_of(schema < 4 ? "grpc.address" : "plugins.'io.containerd.server.v1.grpc'.address"))
	return address != "" ? address : "/run/containerd/containerd.sock"
}

BEGIN {
	while ((getline rest <"/dev/stdin") > 0) line[++line_count] = rest
	parse()
	schema = get(SUBSEP "version") + 0
	if (schema < 2) fail("containerd's dump has no version")
	line_count = 0
	cri = path_of(schema == 2 ? "plugins.'io.containerd.grpc.v1.cri'" : "plugins.'io.containerd.cri.v1.runtime'")
	runtimes = cri SUBSEP "containerd" SUBSEP "runtimes"
	if (!has(runtimes, "table")) fail("this containerd has no CRI plugin")
	remove(SUBSEP "imports")
	if (schema == 2) mend_schema_2()

	for (argument = 1; argument < ARGC; argument++) load(ARGV[argument])
	apply_settings(1)
	if (contains(SUBSEP "disabled_plugins", "io.containerd.grpc.v1.cri")) fail("the node's configuration disables CRI")
	node_driver = reported_driver()
	apply_handlers(1)
	if (schema > 2 && reported_driver() != node_driver) apply_handlers(0)
	if (schema > 2 && reported_driver() != node_driver) fail("a handler replaces the one that gives the node its cgroup driver")
	if (ENVIRON["CTR"] == "") append(SUBSEP "required_plugins", "io.containerd.grpc.v1.cri")

	write_table("", ENVIRON["COMPOSED"])
	if (close(ENVIRON["COMPOSED"])) fail("cannot write " ENVIRON["COMPOSED"])
	print "address=" socket_address()
	print "cgroup_driver=" node_driver
	report_handlers()
	exit
}
