# Reads a unit's command line, and prints FLAG<tab>VALUE for kubelet's flags that bear on its taints.
function expand(text,    result, variable) {
	while (match(text, /\$[{]?[A-Za-z_][A-Za-z0-9_]*[}]?/)) {
		variable = substr(text, RSTART, RLENGTH)
		result = result substr(text, 1, RSTART - 1)
		text = substr(text, RSTART + RLENGTH)
		gsub(/[${}]/, "", variable)
		result = result ENVIRON[variable]
	}
	return result text
}

{
	line = expand($0)
	gsub(/["']/, "", line)
	count = split(line, words)
	for (at = 1; at <= count; at++) {
		equals = index(words[at], "=")
		flag = equals ? substr(words[at], 1, equals - 1) : words[at]
		gsub(/_/, "-", flag)
		if (flag !~ /^--(config|config-dir|register-with-taints)$/) continue
		last[flag] = equals ? substr(words[at], equals + 1) : words[at + 1]
	}
}

END {
	for (flag in last) print flag "\t" last[flag]
}
