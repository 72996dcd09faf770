# Prints KEY=VALUE:EFFECT for each item of `registerWithTaints` in a KubeletConfiguration, in JSON or YAML.
# The status is 3 if there is no such setting, and 4 for what this cannot read, such as an alias.
function text(token) {
	if (token == "null" || token == "~") return ""
	if (token ~ /^["']/) token = substr(token, 2, length(token) - 2)
	gsub(/\\\//, "/", token)
	return token
}

function is_key(at) {
	return tokens[at + 1] == ":"
}

function end_item(    taint) {
	if (!has_fields) return
	taint = field["key"] (field["value"] == "" ? "" : "=" field["value"]) ":" field["effect"]
	if (taint !~ /^[-A-Za-z0-9_.\/]+(=[-A-Za-z0-9_.]+)?:[A-Za-z]+$/) exit 4
	taints = taints taint "\n"
	split("", field)
	has_fields = 0
}

# A token is a quoted text, a comment, a plain word, or one other character.
{
	rest = $0
	gsub(/[\t\r]/, " ", rest)
	while (match(rest, /"([^"\\]|\\.)*"|'[^']*'|#.*|[-A-Za-z0-9_.\/+~]([-A-Za-z0-9_.\/+]|:[0-9])*|[^ ]/)) {
		token = substr(rest, RSTART, RLENGTH)
		rest = substr(rest, RSTART + RLENGTH)
		if (token !~ /^#/) tokens[++count] = token
	}
}

END {
	for (at = 1; !(text(tokens[at]) == "registerWithTaints" && is_key(at)); at++) if (at > count) exit 3
	for (at += 2; at <= count; at++) {
		token = tokens[at]
		if (is_key(at)) {
			name = text(token)
			# No other setting has one of these names, so any other name ends the list.
			if (name !~ /^(key|value|effect|timeAdded)$/) break
			has_fields = 1
			at++
			if (tokens[at + 1] ~ /^[-,}]$/ || is_key(at + 1)) continue
			field[name] = text(tokens[++at])
		} else if (token ~ /^[-{}]$/) {
			end_item()
		} else if (token == "]" || token == "---" || token == "..." || text(token) == "") {
			break
		} else if (token != "[" && token != ",") {
			exit 4
		}
	}
	end_item()
	printf "%s", taints
}
