# A client of the Kubernetes API, with the pod's own account.
account=/var/run/secrets/kubernetes.io/serviceaccount

# send METHOD PATH [BODY]: prints the answer, and its status on a last line.
send() {
	case $1 in PATCH) type=merge-patch+json ;; *) type=json ;; esac
	case $KUBERNETES_SERVICE_HOST in *:*) host="[$KUBERNETES_SERVICE_HOST]" ;; *) host=$KUBERNETES_SERVICE_HOST ;; esac
	# kubelet renews the token. It passes through builtins alone, so no command line shows it.
	read -r token <$account/token
	printf 'header = "Authorization: Bearer %s"\n' "$token" |
		on_node curl --disable --config - --silent --show-error --globoff --noproxy '*' --max-time 60 \
			--cacert "$own_root$account/ca.crt" --write-out '\n%{http_code}' --request "$1" \
			--header "Content-Type: application/$type" ${3:+--data "$3"} "https://$host:$KUBERNETES_SERVICE_PORT$2"
}

# request METHOD PATH [BODY]: sets `code`, and `answer` to a table. Without a whole answer in JSON,
# the code is 000: half a list of pods must not pass for a node with fewer pods.
request() {
	code=000 answer=''
	if ! response=$(send "$@" 2>&1); then
		complaint=$(printf '%s\n' "$response" | sed -n 's/.*\(curl: (\|nsenter: \)/\1/p' | tail -n 1)
	elif ! answer=$(printf '%s\n' "$response" | sed '$d' | read_json); then
		complaint="the answer, with the status $(printf '%s\n' "$response" | tail -n 1), is not JSON"
	else
		code=$(printf '%s\n' "$response" | tail -n 1)
		complaint=$(value_of message "$answer")
	fi
}

# ask CODES METHOD PATH [BODY]: repeats the request until it gets one of the codes.
ask() {
	codes=$1 delay=2
	shift
	while :; do
		request "$@"
		! is_among "$code" "$codes" || return 0
		announce "$1 $2 failed with $code, and will be tried again: $complaint"
		pause $delay
		[ $delay -ge 60 ] || delay=$((delay * 2))
	done
}
