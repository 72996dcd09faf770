# Lays extensions over containerd's dump of the node's configuration. Runs with toml.awk.
# The dump comes on standard input, and the arguments are the extensions' data folders.
# $CONFIG is the node's file, $ADDRESS its --address if it has one, and $CTR its ctr if it has one.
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
			append(path, unquote(value))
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

# containerd 2 prints what it has read so far when an import is missing, though it would not start.
# The dump does not say which file a relative path is from, so only those of $CONFIG are judged.
function require_imports(    files, i, file, folder, read) {
	folder = ENVIRON["CONFIG"]
	sub("[^/]*$", "", folder)
	for (i = get_strings(SUBSEP "imports", files); i > 0; i--) {
		file = files[i]
		if (file ~ /[*\\]/ || (file !~ /^\// && !index(own_file, "\"" file "\"") && !index(own_file, "'" file "'"))) continue
		if (file !~ /^\//) file = folder file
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

function mend_schema_2() {
	lengthen_plugin_names(SUBSEP "disabled_plugins")
	lengthen_plugin_names(SUBSEP "required_plugins")
	drop_empty_options(parent(runtimes))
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
	while ((getline rest <ENVIRON["CONFIG"]) > 0) own_file = own_file rest
	parse()
	schema = get(SUBSEP "version") + 0
	if (schema < 2) fail("containerd's dump has no version")
	line_count = 0
	cri = path_of(schema == 2 ? "plugins.'io.containerd.grpc.v1.cri'" : "plugins.'io.containerd.cri.v1.runtime'")
	runtimes = cri SUBSEP "containerd" SUBSEP "runtimes"
	if (!has(runtimes, "table")) fail("the node's configuration disables CRI, or its containerd has none")
	if (schema > 2) require_imports()
	remove(SUBSEP "imports")
	if (schema == 2) mend_schema_2()

	for (argument = 1; argument < ARGC; argument++) load(ARGV[argument])
	apply_settings(1)
	if (contains(SUBSEP "disabled_plugins", "io.containerd.grpc.v1.cri")) fail("the configuration disables CRI")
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
