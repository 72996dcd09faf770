# Lays extensions over containerd's dump of the node's configuration, which comes on standard input.
# $CONFIG is the node's file, $ADDRESS its --address if it has one, and $CTR its ctr if it has one.
# Writes the result to $COMPOSED and the registries' files to $REGISTRIES, and prints the lines of the state that describe it.

function warn(message) {
	print "warning=" message
}

function apply_setting(n, may_warn,    path, value) {
	path = setting_path[n]
	value = setting_value[n]
	if ((setting_guard[n] != "" && !(setting_guard[n] in kind)) || is_of_contested_handler(path)) return
	if (setting_verb[n] == "append") {
		if (path == SUBSEP "disabled_plugins" && unquote(value) == CRI_PLUGIN) leave_out(setter[n], "its key disabled_plugins disables CRI")
		append(path, unquote(value))
		return
	}
	if (may_warn && (path in set_by) && set_by[path] != setter[n] && text[path] != value)
		warn("the extensions " set_by[path] " and " setter[n] " both set " dotted(path) "; the value of " setter[n] " is used")
	set_by[path] = setter[n]
	put(path, "value", value)
}

function apply_settings(may_warn,    i) {
	for (i = 1; i <= settings; i++) apply_setting(i, may_warn)
}

# The last extension that has a handler and is applied, or "" if the handler is left out.
function owner(handler,    i) {
	if (handler in contested) return ""
	for (i = claimants[handler]; i > 0; i--)
		if (!is_left_out(claimant[handler, i])) return claimant[handler, i]
	return ""
}

function apply_handler(handler, may_force,    extension, wanted, table, i, when) {
	if ((extension = owner(handler)) == "") return
	wanted = wanted_driver[extension, handler]
	driver[handler] = may_force && wanted != "auto" ? wanted : node_driver
	table = runtimes SUBSEP handler
	if (may_force && driver_of(table) != "" && (replaces_driver == "" || table == default_table())) replaces_driver = handler
	remove(table)
	begin_reading(extension)
	for (i = 1; i <= runtime_lines[extension, handler]; i++) {
		rest = runtime_line[extension, handler, i]
		when = take_word()
		if (when == "always" || when == driver[handler]) take_pair(table)
	}
	begin_reading("")
}

function apply_handlers(may_force,    i) {
	for (i = 1; i <= handler_count; i++) apply_handler(handlers[i], may_force)
	# Drop-ins may have keys for these handlers too.
	apply_settings(0)
}

# containerd 2 reports one driver to kubelet, which no handler may change.
function apply_handlers_under_node_driver() {
	node_driver = reported_driver()
	apply_handlers(1)
	if (schema > 2 && reported_driver() != node_driver) apply_handlers(0)
	if (schema == 2 || reported_driver() == node_driver) return
	if (replaces_driver == "") fail("the extensions change the cgroup driver that containerd reports")
	leave_out(owner(replaces_driver), "its handler " replaces_driver " replaces the one that gives the node its cgroup driver")
}

# A drop-in's keys for a handler that is left out would make a handler of no type.
function drop_remains_of_handlers(    i, table) {
	for (i = 1; i <= handler_count; i++) {
		table = runtimes SUBSEP handlers[i]
		if (get(table SUBSEP "runtime_type") == "") remove(table)
	}
}

function report_handler(handler,    extension, wanted, i) {
	if ((extension = owner(handler)) == "") return
	for (i = 1; i <= claimants[handler]; i++)
		if (!is_left_out(claimant[handler, i])) print "handler=" handler " " claimant[handler, i] " " driver[handler]
	wanted = wanted_driver[extension, handler]
	if (wanted != "auto" && wanted != node_driver)
		warn("the extension " extension " forces the cgroup driver " wanted " on the handler " handler ", but the node's is " node_driver \
			(driver[handler] == wanted ? "" : "; it gets the node's, or containerd would report another to kubelet"))
}

function socket_address(    address) {
	if (ENVIRON["ADDRESS"] != "") return ENVIRON["ADDRESS"]
	address = get(path_of(schema < 4 ? "grpc.address" : "plugins.'io.containerd.server.v1.grpc'.address"))
	return address != "" ? address : "/run/containerd/containerd.sock"
}

function report(    i) {
	for (i = 1; i <= extension_count; i++) print "extension=" extensions[i]
	print "address=" socket_address()
	print "cgroup_driver=" node_driver
	for (i = 1; i <= handler_count; i++) report_handler(handlers[i])
	report_contested_handlers()
}

BEGIN {
	read_dump()
	node_pulls_locally = pulls_locally()
	read_extensions()
	find_contested_handlers()
	apply_settings(1)
	apply_handlers_under_node_driver()
	drop_remains_of_handlers()
	check_registry()
	check_default_handler()
	keep_image_verifiers(node_pulls_locally)
	apply_registries(node_pulls_locally)
	keep_mirrors(node_pulls_locally)
	if (ENVIRON["CTR"] == "") append(SUBSEP "required_plugins", CRI_PLUGIN)

	write_table("", ENVIRON["COMPOSED"], "")
	if (close(ENVIRON["COMPOSED"])) fail("cannot write " ENVIRON["COMPOSED"])
	report()
	exit
}
