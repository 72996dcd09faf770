# The pod has no programs: its /usr and /bin are links to the node's. Its PIDs are the node's too.
set -uf
export LC_ALL=C
own_root=/proc/$$/root
account=/var/run/secrets/kubernetes.io/serviceaccount
# From the DaemonSet.
: "${NODE:?}" "${NAMESPACE:?}" "${LEASE:?}" "${REVISION:?}" "${AT_ONCE:?}"
newline='
'

say() {
	printf '%s\n' "$*" >&2
}

# announce MESSAGE: for what a loop would repeat.
announced=''
announce() {
	[ "$1" = "$announced" ] || say "$1"
	announced=$1
}

on_node() {
	nsenter --target 1 --mount -- "$@"
}

# The pod stops only while it waits, never in the middle of a change.
stopping=''
trap 'stopping=yes' INT TERM

# pause SECONDS
pause() {
	if [ -z "$stopping" ]; then
		sleep "$1" &
		wait $! || kill $! 2>/dev/null
	fi
	[ -z "$stopping" ] || exit 0
}

# request METHOD PATH [BODY]: sets `code` and `answer`. The answer is indented JSON, in which each
# line has one key and its depth shows. No text can pass for a key, since its newlines are escaped.
request() {
	case $1 in PATCH) type=merge-patch+json ;; *) type=json ;; esac
	case $2 in *\?*) query='&pretty=true' ;; *) query='?pretty=true' ;; esac
	case $KUBERNETES_SERVICE_HOST in *:*) host="[$KUBERNETES_SERVICE_HOST]" ;; *) host=$KUBERNETES_SERVICE_HOST ;; esac
	# kubelet renews the token. It passes through builtins alone, so no command line shows it.
	answer=$(
		read -r token <$account/token
		printf 'header = "Authorization: Bearer %s"\n' "$token" |
			on_node curl --disable --config - --silent --show-error --globoff --noproxy '*' --max-time 60 \
				--cacert "$own_root$account/ca.crt" --write-out '\n%{http_code}' --request "$1" \
				--header "Content-Type: application/$type" ${3:+--data "$3"} \
				"https://$host:$KUBERNETES_SERVICE_PORT$2$query" 2>&1
	) || answer="$answer${newline}000"
	code=${answer##*"$newline"}
}

# What the API server or curl said was wrong.
complaint() {
	printf '%s\n' "$answer" | sed -n 's/^  "message": "\(.*\)",$/\1/p; /^curl: /p; /^nsenter: /p'
}

# ask CODES METHOD PATH [BODY]: repeats the request until it gets one of the codes.
ask() {
	codes=$1 delay=2
	shift
	while request "$@"; do
		case " $codes " in *" $code "*) return ;; esac
		announce "$1 $2 failed with $code, and will be tried again: $(complaint)"
		pause $delay
		[ $delay -ge 60 ] || delay=$((delay * 2))
	done
}

# entries MAP: a `KEY VALUE` line for each of the answer's labels or annotations.
entries() {
	printf '%s\n' "$answer" | sed -n '/^    "'"$1"'": {$/,/^    }/s/^      "\([^"]*\)": "\(.*\)",\{0,1\}$/\1 \2/p'
}

# value_of KEY LINES
value_of() {
	printf '%s\n' "$2" | while read -r entry value; do
		[ "$entry" != "$1" ] || printf '%s\n' "$value"
	done
}

# is_among WORD WORD...
is_among() {
	sought=$1
	shift
	case " $* " in *" $sought "*) ;; *) return 1 ;; esac
}
