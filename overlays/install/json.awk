# Reads one JSON object or array, and prints PATH<tab>VALUE for each value but null. A path is the keys
# and indices that lead to the value, such as `items.0.name`. An empty object or array is `{}` or `[]`.
# Each control character becomes a space, so that no text can pass for a row.
# The exit status is 1 if the input is not JSON. Run it with LC_ALL=C.

# Each record lies between two quotes, so the time is linear however the document is laid out.
BEGIN {
	RS = "\""
	# `expected` is value, key, colon, comma or nothing.
	expected = "value"
	depth = 0
}

function refuse() {
	expected = "refused"
	exit 1
}

function end_value() {
	expected = depth ? "comma" : "nothing"
	is_empty = 0
}

function take_scalar(value, is_null) {
	if (expected != "value" || !depth) refuse()
	if (!is_null) print prefix[depth] key[depth] "\t" value
	end_value()
}

function take_string(value) {
	if (expected != "key") {
		take_scalar(value, 0)
		return
	}
	key[depth] = value
	expected = "colon"
	is_empty = 0
}

function open_container(bracket,    path) {
	if (expected != "value") refuse()
	path = depth ? prefix[depth] key[depth] "." : ""
	depth++
	prefix[depth] = path
	opener[depth] = bracket
	key[depth] = 0
	expected = bracket == "{" ? "key" : "value"
	is_empty = 1
}

function close_container(bracket,    pair) {
	pair = opener[depth] bracket
	if (pair != "{}" && pair != "[]") refuse()
	if (expected != "comma" && !is_empty) refuse()
	depth--
	if (is_empty && depth) print prefix[depth] key[depth] "\t" pair
	end_value()
}

function take_token(token) {
	if (token == ":" && expected == "colon") {
		expected = "value"
	} else if (token == "," && expected == "comma") {
		expected = opener[depth] == "{" ? "key" : "value"
		if (expected == "value") key[depth]++
	} else if (token == "{" || token == "[") {
		open_container(token)
	} else if (token == "}" || token == "]") {
		close_container(token)
	} else if (token ~ /^(true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?)$/) {
		take_scalar(token, token == "null")
	} else {
		refuse()
	}
}

function utf8(code,    bytes, lead, room) {
	if (code < 128) return code < 32 ? " " : sprintf("%c", code)
	# Each continuation byte takes one more bit of the first byte.
	lead = 128
	for (room = 64; code >= room; room /= 2) {
		bytes = sprintf("%c", 128 + code % 64) bytes
		code = int(code / 64)
		lead += room
	}
	return sprintf("%c", lead + code) bytes
}

# Returns the character of a \u escape. The first half of a surrogate pair waits for the second.
function unicode(digits,    code, at) {
	if (digits !~ /^[0-9a-f][0-9a-f][0-9a-f][0-9a-f]$/) refuse()
	for (at = 1; at <= 4; at++) code = code * 16 + index("123456789abcdef", substr(digits, at, 1))
	if (code < 55296 || code > 57343) return utf8(code)
	if (code >= 56320) return utf8(65536 + high_half * 1024 + code - 56320)
	high_half = code - 55296
	return ""
}

# Adds a record to `text`, and returns whether the quote that ends the record is escaped.
function unescape(record,    parts, count, at, letter) {
	count = split(record, parts, /\\/)
	text = text parts[1]
	for (at = 2; at <= count; at++) {
		letter = substr(parts[at], 1, 1)
		if (letter == "" && at == count) return 1
		if (letter == "") text = text "\\" parts[++at]
		else if (letter == "/") text = text parts[at]
		else if (letter == "u") text = text unicode(tolower(substr(parts[at], 2, 4))) substr(parts[at], 6)
		else if (index("bfnrt", letter)) text = text " " substr(parts[at], 2)
		else refuse()
	}
	return 0
}

is_in_string {
	if ($0 ~ /[\001-\037]/) refuse()
	if (unescape($0)) {
		text = text "\""
	} else {
		take_string(text)
		is_in_string = 0
	}
	next
}

{
	between = $0
	gsub(/[][{}:,]/, " & ", between)
	token_count = split(between, tokens, /[ \t\r\n]+/)
	for (number = 1; number <= token_count; number++) if (tokens[number] != "") take_token(tokens[number])
	is_in_string = 1
	text = ""
}

END {
	if (expected != "nothing") exit 1
}
