# Finds the handlers that mean different things to different extensions.
# Such a handler is left out, because a pod that asks for one runtime must never get another.
#   contested[handler]   the extensions that disagree, each after a space

# The handler whose table a path lies in, or "".
function handler_of(path,    keys) {
	if (index(path, runtimes SUBSEP) != 1) return ""
	split(substr(path, length(runtimes) + 2), keys, SUBSEP)
	return keys[1]
}

# A shim's file lies in its extension's data directory, so its text counts and its path does not.
function shim_file_text(instruction,    file, content, text_line) {
	if (!match(instruction, /"\/usr\/lib\/nodegraft\/v1\/[^"]*"$/)) return instruction
	file = substr(instruction, RSTART + 1, RLENGTH - 2)
	content = substr(instruction, 1, RSTART - 1)
	while ((getline text_line <file) > 0) content = content text_line "\n"
	close(file)
	return content == substr(instruction, 1, RSTART - 1) ? instruction : content
}

function meaning(extension, handler,    i, all) {
	all = wanted_driver[extension, handler] "\n"
	for (i = 1; i <= runtime_lines[extension, handler]; i++) all = all shim_file_text(runtime_line[extension, handler, i]) "\n"
	return all
}

function contest(handler, extension) {
	if (!index(contested[handler] " ", " " extension " ")) contested[handler] = contested[handler] " " extension
}

function disagree(handler, first, second) {
	if (!(handler in contested)) contested_handlers[++contested_count] = handler
	contest(handler, first)
	contest(handler, second)
}

# A drop-in gives a handler another meaning if it changes which program runs the pods.
function judge_setting(n,    handler, key, i, other) {
	handler = handler_of(setting_path[n])
	key = dotted(substr(setting_path[n], length(runtimes SUBSEP handler) + 1))
	if (handler == "" || tolower(key) !~ /^(runtime_type|runtime_path|options\.(binaryname|configpath|typeurl))$/) return
	for (i = 1; i <= claimants[handler]; i++) {
		other = claimant[handler, i]
		if (other != setter[n] && !index(meaning(other, handler), " " key " = " setting_value[n] "\n")) disagree(handler, other, setter[n])
	}
	for (i = 1; i < n; i++)
		if (setter[i] != setter[n] && setting_path[i] == setting_path[n] && setting_value[i] != setting_value[n])
			disagree(handler, setter[i], setter[n])
}

function find_contested_handlers(    i, j, handler, first) {
	for (i = 1; i <= handler_count; i++) {
		handler = handlers[i]
		first = claimant[handler, 1]
		for (j = 2; j <= claimants[handler]; j++)
			if (meaning(first, handler) != meaning(claimant[handler, j], handler)) disagree(handler, first, claimant[handler, j])
	}
	for (i = 1; i <= settings; i++) judge_setting(i)
	# Whoever agrees with one side loses the handler too.
	for (handler in contested)
		for (j = 1; j <= claimants[handler]; j++) contest(handler, claimant[handler, j])
}

function is_of_contested_handler(path,    handler) {
	for (handler in contested)
		if (handler_of(path) == handler || index(path, images SUBSEP "runtime_platforms" SUBSEP handler SUBSEP) == 1) return 1
	return 0
}

function report_contested_handlers(    i, j, handler, names, count, list) {
	for (i = 1; i <= contested_count; i++) {
		handler = contested_handlers[i]
		count = split(contested[handler], names, " ")
		list = names[1]
		for (j = 2; j <= count; j++) list = list (j < count ? ", " : " and ") names[j]
		for (j = 1; j <= count; j++)
			if (!is_left_out(names[j])) print "left_out=" names[j] " the handler " handler " is left out, because the extensions " list " define it differently"
	}
}
