# Holds one TOML document. A path is its keys in one spelling, each with SUBSEP before it.
# Values stay as they were written, and so does all that lies in an array of tables.
#   kind[path]      "table", "value" or "array"
#   text[path]      the value, or the array's lines
#   child[path, n]  a table's keys in order, some of which may have been removed since
# The parser takes from the front of `rest`, and refills that from line[].

# A program may set `failure_prefix` to say whose text it is reading.
function fail(message) {
	print failure_prefix message >"/dev/stderr"
	exit 1
}

function next_line() {
	if (line_number >= line_count) fail("the TOML ends in the middle of a value")
	rest = line[++line_number]
}

function take(count,    taken) {
	taken = substr(rest, 1, count)
	rest = substr(rest, count + 1)
	return taken
}

function skip_space() {
	sub(/^[ \t]+/, "", rest)
}

function expect(token) {
	skip_space()
	if (take(length(token)) != token) fail("line " line_number " of the TOML lacks a " token)
	skip_space()
}

# The spelling of a key: bare if it can be, else in double quotes.
function spell(key,    inner, escaped, i, char) {
	if (key !~ /^["']/) return key
	inner = substr(key, 2, length(key) - 2)
	if (inner ~ /^[A-Za-z0-9_-]+$/) return inner
	if (key ~ /^"/) return key
	for (i = 1; i <= length(inner); i++) {
		char = substr(inner, i, 1)
		escaped = escaped (char == "\t" ? "\\t" : char == "\\" || char == "\"" ? "\\" char : char)
	}
	return "\"" escaped "\""
}

function take_path(    path) {
	while (1) {
		skip_space()
		if (!match(rest, /^([A-Za-z0-9_-]+|"([^"\\]|\\.)*"|'[^']*')/)) fail("line " line_number " of the TOML lacks a key")
		path = path SUBSEP spell(take(RLENGTH))
		skip_space()
		if (rest !~ /^\./) return path
		take(1)
	}
}

function take_long_string(    mark, string) {
	string = mark = take(3)
	while (substr(rest, 1, 3) != mark) {
		if (rest == "") {
			next_line()
			string = string "\n"
		} else if (match(rest, /^[^"'\\]+/)) string = string take(RLENGTH)
		else string = string take(rest ~ /^\\/ && mark ~ /"/ ? 2 : 1)
	}
	while (substr(rest, 1, 1) == substr(mark, 1, 1)) string = string take(1)
	return string
}

function take_value(    value, depth) {
	do {
		if (rest ~ /^("""|''')/) value = value take_long_string()
		else if (match(rest, /^("([^"\\]|\\.)*"|'[^']*')/)) value = value take(RLENGTH)
		else if (rest ~ /^(\[|[{])/) { depth++; value = value take(1) }
		else if (depth && rest ~ /^(\]|[}])/) { depth--; value = value take(1) }
		else if (depth && rest ~ /^(#|$)/) { next_line(); value = value "\n" }
		else if (depth) value = value take(1)
		else if (match(rest, /^[-+.:0-9A-Za-z_]+( [0-9][-+.:0-9Zz]+)?/)) value = take(RLENGTH)
		else fail("line " line_number " of the TOML lacks a value")
	} while (depth)
	return value
}

function parent(path,    keys, count) {
	count = split(path, keys, SUBSEP)
	return substr(path, 1, length(path) - length(keys[count]) - 1)
}

function dotted(path) {
	gsub(SUBSEP, ".", path)
	return substr(path, 2)
}

function has(path, wanted) {
	return (path in kind) && kind[path] == wanted
}

function remove(path,    i) {
	if (has(path, "table"))
		for (i = 1; i <= children[path]; i++) remove(path SUBSEP child[path, i])
	delete kind[path]
}

# Puts something at a path, in place of what is there. A table that is there stays.
function put(path, new_kind, new_text,    above) {
	if (path == "" || (new_kind == "table" && has(path, "table"))) return
	above = parent(path)
	put(above, "table")
	remove(path)
	if (!(path in listed)) child[above, ++children[above]] = substr(path, length(above) + 2)
	listed[path] = 1
	kind[path] = new_kind
	text[path] = new_text
}

# Reads `KEY = VALUE` into a table.
function take_pair(table,    path) {
	path = table take_path()
	expect("=")
	if (rest !~ /^[{]/) return put(path, "value", take_value())
	put(path, "table")
	expect("{")
	while (rest !~ /^[}]/) {
		take_pair(path)
		sub(/^[ \t]*,?[ \t]*/, "", rest)
	}
	take(1)
}

# The outermost array of tables that a path lies in or is, or "".
function array_around(path,    found) {
	for (; path != ""; path = parent(path))
		if (has(path, "array")) found = path
	return found
}

# Fills line[] from a file, which may have been saved by Windows.
function read_lines(file) {
	line_count = line_number = 0
	while ((getline rest <file) > 0) {
		sub(/\r$/, "", rest)
		if (!line_count && index(rest, "\357\273\277") == 1) take(length("\357\273\277"))
		line[++line_count] = rest
	}
	# mawk crashes if its standard input is closed.
	if (file != "/dev/stdin") close(file)
}

# Reads line[] into the table `root`, which is the document itself if it is left out.
function parse(root,    table, array, is_array, key) {
	table = root
	while (line_number < line_count) {
		next_line()
		skip_space()
		if (rest ~ /^(#|$)/) continue
		if (rest ~ /^\[/) {
			is_array = rest ~ /^\[\[/
			take(1 + is_array)
			table = root take_path()
			expect(is_array ? "]]" : "]")
			if (array_around(table) == "") put(table, is_array ? "array" : "table", "")
			array = array_around(table)
			if (array != "") text[array] = text[array] "\n" (is_array ? "[[" dotted(table) "]]" : "[" dotted(table) "]") "\n"
		} else if (array != "") {
			key = dotted(take_path())
			expect("=")
			text[array] = text[array] key " = " take_value() "\n"
		} else take_pair(table)
		if (rest !~ /^[ \t]*(#|$)/) fail("line " line_number " of the TOML goes on after its end")
	}
}

# Writes a table of the document that lies at `root`, as for `parse`.
function write_table(table, file, root,    i, path) {
	if (table != root) printf("\n[%s]\n", dotted(substr(table, length(root) + 1))) >file
	for (i = 1; i <= children[table]; i++) {
		path = table SUBSEP child[table, i]
		if (has(path, "value")) printf("%s = %s\n", child[table, i], text[path]) >file
	}
	for (i = 1; i <= children[table]; i++) {
		path = table SUBSEP child[table, i]
		if (has(path, "table")) write_table(path, file, root)
		else if (has(path, "array")) printf("%s", text[path]) >file
	}
}

function path_of(keys) {
	rest = keys
	return take_path()
}

# A string without its quotes, its escapes left as they are. Any other value stays as written.
function unquote(value,    marks) {
	marks = value ~ /^("""|''')/ ? 3 : value ~ /^["']/ ? 1 : 0
	value = substr(value, marks + 1, length(value) - 2 * marks)
	sub(/^\n/, "", value)
	return value
}

function get(path) {
	return has(path, "value") ? unquote(text[path]) : ""
}

# Fills items[] with the strings of an array, without their quotes, and gives their number.
function get_strings(path, items,    count) {
	line_count = split(get(path), line, "\n")
	for (line_number = 0; line_number < line_count; ) {
		next_line()
		while (match(rest, /["'#]/) && substr(rest, RSTART, 1) != "#") {
			take(RSTART - 1)
			items[++count] = unquote(take_value())
		}
	}
	return count + 0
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

function is_empty(table,    i) {
	for (i = 1; i <= children[table]; i++)
		if ((table SUBSEP child[table, i]) in kind) return 0
	return 1
}
