# A client of the runtime's CRI. A message is built as a format for printf, with each byte as \ooo.
unimplemented=12 cannot_ask=none

# nested FIELD MESSAGE
nested() {
	printf '\\%03o' $(($1 * 8 + 2))
	size=$((${#2} / 4))
	while [ $size -ge 128 ]; do
		printf '\\%03o' $((size % 128 + 128))
		size=$((size / 128))
	done
	printf '\\%03o%s' $size "$2"
}

# text FIELD TEXT
text() {
	nested "$1" "$(printf %s "$2" | od -An -v -to1 | sed 's/ /\\/g' | tr -d '\n')"
}

# small FIELD NUMBER: for a number below 128.
small() {
	printf '\\%03o\\%03o' $(($1 * 8)) "$2"
}

# Sends $work/request with curl, or else with nodegraft, which writes the same two files.
send_request() {
	if [ -z "${has_http2+set}" ]; then
		has_http2=$(curl --version 2>/dev/null | grep '^Features:.* HTTP2.* UnixSockets')
	fi
	if [ -n "$has_http2" ]; then
		curl --disable --silent --show-error --noproxy '*' --max-time $(($2 + 10)) --http2-prior-knowledge --unix-socket "$socket" \
			--header 'content-type: application/grpc' --header 'te: trailers' --header "grpc-timeout: ${2}S" \
			--data-binary @$work/request --dump-header $work/headers --output $work/answer "http://localhost/runtime.v1.RuntimeService/$1"
	elif [ -n "$nodegraft" ]; then
		"$nodegraft" node call-cri -- "$socket" "$1" "$2" $work
	else
		printf 'grpc-status: %s\ngrpc-message: the node has no curl with HTTP/2 to ask with\n' $cannot_ask >$work/headers
	fi
}

# call METHOD MESSAGE [SECONDS]: sets `cri_code`, which is 0 for success, and `cri_error`.
call() {
	size=$((${#2} / 4))
	# shellcheck disable=SC2059 # the message is a format
	printf "\\000\\000\\000$(printf '\\%03o\\%03o' $((size / 256)) $((size % 256)))$2" >$work/request
	: >$work/headers
	: >$work/answer
	send_request "$1" "${3:-20}" 2>$work/errors
	cri_code=$(sed -n 's/^grpc-status: \([0-9a-z]*\).*/\1/p' $work/headers) cri_error=''
	[ "$cri_code" != 0 ] || return 0
	cri_error=$(sed -n 's/^grpc-message: //p' $work/headers | percent_decode)
	cri_error=${cri_error:-cannot reach the container runtime at $socket: $(head -n 1 $work/errors)}
	return 1
}

percent_decode() {
	awk -v digits=0123456789ABCDEF '{
		sub(/\r$/, "")
		while (match($0, /%[0-9A-F][0-9A-F]/)) {
			code = 16 * index(digits, substr($0, RSTART + 1, 1)) + index(digits, substr($0, RSTART + 2, 1)) - 17
			printf "%s%c", substr($0, 1, RSTART - 1), (code < 32 ? 32 : code)
			$0 = substr($0, RSTART + 3)
		}
		print
	}'
}

# answer MESSAGES TEXTS: prints the last answer as a table.
answer() {
	od -An -v -tu1 $work/answer | awk -v messages="$1" -v texts="$2" "$protobuf_reader"
}

# read_info KEY: turns that JSON document of a verbose answer, whose table is on standard input, into a table.
read_info() {
	sed -n "/^2\.1$tab$1\$/{n;s/^2\.2$tab//p;}" | read_json
}

# Sets `cri_status`, `cri_config` (containerd's configuration, as a table) and `containerd_version`.
ask_status() {
	call Version '' || return
	version_answer=$(answer '' '2 3')
	! is_among "2${tab}containerd" "$version_answer" || containerd_version=$(value_of 3 "$version_answer")
	call Status "$(small 1 1)" || return
	cri_status=$(answer '1 1.1 2 3 3.2' '1.1.1 2.1 2.2 3.1')
	cri_config=$(printf '%s\n' "$cri_status" | read_info config)
}

# features_of HANDLER: prints a table, which is empty unless the runtime reports the features.
features_of() {
	printf '%s\n' "$cri_status" | awk -F '\t' -v wanted="$1" '
		$1 == "3" { handler = "" }
		$1 == "3.1" { handler = $2 }
		handler == wanted { field[$1] = $2 }
		END {
			if (!("3.2" in field)) exit
			print "recursive-read-only-mounts\t" (field["3.2.1"] ? "true" : "false")
			print "user-namespaces\t" (field["3.2.2"] ? "true" : "false")
		}'
}

is_network_ready() {
	case $cri_status in *"1.1.1${tab}NetworkReady${newline}1.1.2${tab}1"*) ;; *) return 1 ;; esac
}

# Prints ID, STATE (0 is ready), NAMESPACE/NAME and HANDLER of each sandbox, with tabs between.
list_sandboxes() {
	call ListPodSandbox '' && answer '1 1.2' '1.1 1.2.1 1.2.3 1.7' | awk -F '\t' '
		function show() { if ("1.1" in field) print field["1.1"] "\t" field["1.3"] + 0 "\t" field["1.2.3"] "/" field["1.2.1"] "\t" field["1.7"] }
		$1 == "1" { show(); split("", field) }
		{ field[$1] = $2 }
		END { show() }'
}

# Of the sandboxes on standard input, prints ID, NAMESPACE/NAME and HANDLER of each pod that runs.
only_ready_pods() {
	awk -F '\t' '$2 == "0" && $3 !~ /^nodegraft\/probe-/ { print $1 "\t" $3 "\t" $4 }'
}

# Prints NAMESPACE/NAME<tab>HANDLER of each pod that runs. The default handler has no name.
list_ready_pods() {
	sandboxes=$(list_sandboxes) && printf '%s\n' "$sandboxes" | only_ready_pods | cut -f 2-
}

# Prints SANDBOX<tab>CONTAINER, as IDs. The request asks for the state 1, which is running.
list_running_containers() {
	call ListContainers "$(nested 1 "$(nested 2 "$(small 1 1)")")" &&
		answer 1 '1.1 1.2' | awk -F '\t' '$1 == "1.1" { container = $2 } $1 == "1.2" { print $2 "\t" container }'
}

# snapshotter_of PodSandbox|Container ID
snapshotter_of() {
	call "${1}Status" "$(text 1 "$2")$(small 2 1)" && answer 2 '2.1 2.2' | read_info info | sed -n "s/^snapshotter$tab//p"
}
