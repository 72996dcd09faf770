# Prints PATH<tab>VALUE for fields of a gRPC answer, which `od -An -v -tu1` has turned into numbers.
# A path is field numbers with dots between. `messages` lists the paths to look into, each of which
# is printed with no value where it starts, and `texts` the strings to print. Every integer is printed.
function varint(    value, scale) {
	for (scale = 1; at < size; scale *= 128) {
		value += byte[at] % 128 * scale
		if (byte[at++] < 128) break
	}
	return value + 0
}

function print_text(path, end) {
	printf "%s\t", path
	for (; at < end; at++) printf "%c", (byte[at] < 32 ? 32 : byte[at])
	print ""
}

function read_message(prefix, end,    tag, path, next_at) {
	while (at < end) {
		tag = varint()
		path = prefix int(tag / 8)
		if (tag % 8 == 0) {
			print path "\t" varint()
		} else if (tag % 8 == 2) {
			next_at = varint()
			next_at += at
			if (next_at > end) exit 1
			if (index(" " messages " ", " " path " ")) {
				print path "\t"
				read_message(path ".", next_at)
			} else if (index(" " texts " ", " " path " ")) {
				print_text(path, next_at)
			}
			at = next_at
		} else {
			at += tag % 8 == 1 ? 8 : 4
		}
	}
}

{ for (column = 1; column <= NF; column++) byte[size++] = $column + 0 }

# gRPC puts five bytes before the message.
END { at = 5; read_message("", size) }
