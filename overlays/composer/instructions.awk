# Reads the extensions' instructions. The arguments are their data directories, in order of name.
# $LEFT_OUT has a line of `NAME REASON` for each extension that is not to be applied.
#   extensions[n]                        the extensions that are applied
#   handlers[n]                          the handlers' names
#   claimant[handler, n]                 the extensions that have a handler, also those that are left out
#   wanted_driver[extension, handler]    a cgroup driver, or "auto"
#   runtime_line[extension, handler, n]  `WHEN KEY = VALUE`
#   setter[n], setting_verb[n], setting_guard[n], setting_path[n], setting_value[n]   the drop-ins' keys
#   registries[n], registry_setter[registry]   the registries, and the last extension that names each
#   mirror[registry, n], ca[registry, n]       their mirrors' addresses and their CAs' files, in quotes

# Reads a containerd configuration, and finds the tables whose place depends on its schema.
function read_configuration(file) {
	read_lines(file)
	parse()
	schema = get(SUBSEP "version") + 0
	if (schema < 2) fail("containerd's dump has no version")
	CRI_PLUGIN = "io.containerd.grpc.v1.cri"
	cri = path_of("plugins.'" (schema == 2 ? CRI_PLUGIN : "io.containerd.cri.v1.runtime") "'")
	images = path_of("plugins.'" (schema == 2 ? CRI_PLUGIN : "io.containerd.cri.v1.images") "'")
	runtimes = cri SUBSEP "containerd" SUBSEP "runtimes"
}

# Ends the program, which is then run again without the extension.
function leave_out(extension, reason) {
	failure_prefix = "left_out=" extension " "
	fail(reason)
}

# From here on, text that cannot be read costs this extension alone. With "", it is the node's again.
function begin_reading(extension) {
	failure_prefix = extension == "" ? "" : "left_out=" extension " its instructions are damaged: "
	line_count = line_number = 0
}

function is_left_out(extension) {
	return index("\n" ENVIRON["LEFT_OUT"], "\n" extension " ")
}

# Takes the first word off `rest`.
function take_word(    word) {
	match(rest, /^[^ ]*/)
	word = take(RLENGTH)
	skip_space()
	return word
}

function read_handler(extension,    handler) {
	handler = take_word()
	if (!claimants[handler]) handlers[++handler_count] = handler
	claimant[handler, ++claimants[handler]] = extension
	wanted_driver[extension, handler] = take_word()
}

function read_setting(extension, verb,    n) {
	n = ++settings
	setter[n] = extension
	if (verb == "where") {
		setting_guard[n] = take_path()
		verb = take_word()
	}
	setting_verb[n] = verb
	setting_path[n] = take_path()
	expect("=")
	setting_value[n] = take_value()
}

function read_registry(extension, verb,    registry) {
	registry = take_word()
	if (registry !~ /^[A-Za-z0-9_][A-Za-z0-9.:-]*$/ || rest !~ /^[^ "\\]+$/) fail("line " line_number " names no registry and " verb)
	if (!(registry in registry_setter)) registries[++registry_count] = registry
	registry_setter[registry] = extension
	if (verb == "mirror") mirror[registry, ++mirror_count[registry]] = "\"" rest "\""
	else ca[registry, ++ca_count[registry]] = "\"" rest "\""
}

function read_instruction(extension,    verb, handler) {
	verb = take_word()
	if (verb == "handler") read_handler(extension)
	else if (verb == "runtime") {
		handler = take_word()
		runtime_line[extension, handler, ++runtime_lines[extension, handler]] = rest
	} else if (is_left_out(extension) || verb ~ /^(#|$)/) return
	else if (verb ~ /^(set|append|where)$/) read_setting(extension, verb)
	else if (verb ~ /^(mirror|ca)$/) read_registry(extension, verb)
	else fail("line " line_number " is no instruction")
}

# Reads an extension's instructions for the newest schema that is not newer than the node's.
function read_extension(directory,    extension, data_schema, file) {
	extension = directory
	sub(/.*\//, "", extension)
	begin_reading(extension)
	for (data_schema = schema; data_schema >= 2 && !line_number; data_schema--) {
		file = directory "/containerd." data_schema
		while ((getline rest <file) > 0) {
			line_number++
			read_instruction(extension)
		}
		close(file)
	}
	if (line_number && !is_left_out(extension)) extensions[++extension_count] = extension
	begin_reading("")
}

function read_extensions(    i) {
	for (i = 1; i < ARGC; i++) read_extension(ARGV[i])
}
