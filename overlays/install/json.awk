# Prints PATH<tab>VALUE for each value of a JSON document but null. Only \", \\ and \/ are unescaped.
function unquote(token,    text, at, escaped) {
	if (token !~ /^"/) return token
	token = substr(token, 2, length(token) - 2)
	while ((at = index(token, "\\"))) {
		escaped = substr(token, at + 1, 1)
		text = text substr(token, 1, at - 1) (escaped ~ /["\\\/]/ ? "" : "\\") escaped
		token = substr(token, at + 2)
	}
	return text token
}

function take(token,    path, level) {
	if (token == "{" || token == "[") {
		is_object[++depth] = wants_key = token == "{"
		key[depth] = 0
	} else if (token == "}" || token == "]") {
		depth--
	} else if (token == ",") {
		wants_key = is_object[depth]
		if (!wants_key) key[depth]++
	} else if (token == ":") {
		wants_key = 0
	} else if (wants_key) {
		key[depth] = unquote(token)
	} else if (token != "null") {
		for (level = 1; level <= depth; level++) path = path (level > 1 ? "." : "") key[level]
		print path "\t" unquote(token)
	}
}

{
	rest = $0
	while (match(rest, /"([^"\\]|\\.)*"|[-+.0-9A-Za-z]+|[^ \t\r]/)) {
		found = substr(rest, RSTART, RLENGTH)
		rest = substr(rest, RSTART + RLENGTH)
		take(found)
	}
}
