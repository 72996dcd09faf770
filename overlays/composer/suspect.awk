# Finds the extension, and the key, that best fit containerd's complaint on standard input.
# $COMPOSED is the configuration that failed, and $FAILURE says how. Prints `NAME REASON`, and never a value.

function is_mentioned(word) {
	return length(word) > 2 && word !~ /^(true|false)$/ && index(complaint, tolower(word))
}

# A whole value counts for more than the directory of a path, a key's name, or a plugin's short name.
function fit(path, value,    directory, name, short_name) {
	directory = short_name = value = get_first_string(value)
	sub(/\/[^\/]*$/, "", directory)
	sub(/.*\./, "", short_name)
	name = substr(path, length(parent(path)) + 2)
	if (is_mentioned(value)) return 4000 + length(value)
	if (directory ~ /.\// && is_mentioned(directory)) return 3000 + length(directory)
	if (is_mentioned(name)) return 2000 + length(name)
	return value ~ /^io\.containerd\./ && is_mentioned(short_name) ? 1000 : 0
}

function get_first_string(value) {
	if (value !~ /^\[ *"/) return unquote(value)
	rest = substr(value, index(value, "\""))
	return unquote(take_value())
}

function weigh(extension, path, value,    score) {
	if ((score = fit(path, value)) <= best_score) return
	best_score = score
	suspect = extension
	evidence = "its key " dotted(path)
}

function weigh_handler(extension, handler,    i, path) {
	for (i = 1; i <= runtime_lines[extension, handler]; i++) {
		rest = runtime_line[extension, handler, i]
		take_word()
		path = runtimes SUBSEP handler take_path()
		expect("=")
		weigh(extension, path, take_value())
	}
}

# With no clue, the last extension that has drop-ins is tried first, and its first keys are named.
function guess(    i, count) {
	suspect = settings ? setter[settings] : extensions[extension_count]
	for (i = 1; i <= settings; i++)
		if (setter[i] == suspect && ++count <= 5) evidence = evidence (count > 1 ? ", " : "") dotted(setting_path[i])
	if (count > 5) evidence = evidence " and " (count - 5) " more"
	evidence = count == 0 ? "its handlers" : (count == 1 ? "its key " : "its keys ") evidence
}

BEGIN {
	while ((getline rest <"/dev/stdin") > 0) complaint = complaint tolower(rest) "\n"
	read_configuration(ENVIRON["COMPOSED"])
	read_extensions()
	if (!extension_count) fail("no extension is applied")
	for (n = 1; n <= settings; n++) weigh(setter[n], setting_path[n], setting_value[n])
	for (n = 1; n <= extension_count; n++)
		for (m = 1; m <= handler_count; m++) weigh_handler(extensions[n], handlers[m])
	if (!best_score) guess()
	print suspect " " ENVIRON["FAILURE"] " with " evidence
	exit
}
