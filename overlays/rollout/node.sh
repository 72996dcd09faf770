node=/api/v1/nodes/$NODE
# The annotation that lists the labels which were put on the node from here.
record=labels.nodegraft/$name

# Sets `present`, the node's labels, and `recorded`.
read_node() {
	ask 200 GET "$node"
	present=$(entries labels)
	recorded=$(value_of "$record" "$(entries annotations)")
}

# patch_node MEMBERS [RECORD]: each JSON member starts with a comma.
patch_node() {
	ask 200 PATCH "$node" "{\"metadata\":{\"labels\":{${1#,}},\"annotations\":{${2:+\"$record\":$2}}}}"
}

# without KEY...: the members that delete these labels.
without() {
	[ $# = 0 ] || printf ',"%s":null' "$@"
}

# The keys of the handlers' labels, in the version that is merged.
merged_labels() {
	on_node sed -n "s|^ *\"\($label_domain/[^\"]*\)\": .*|\1|p" "$data/manifest.json" 2>/dev/null
}

label() {
	read_node
	members='' keys=''
	for pair in $labels; do
		key=${pair%%=*}
		# The recipe's own labels are not taken from someone else, and so not deleted later either.
		# shellcheck disable=SC2086
		if [ "${key%%/*}" = "$label_domain" ] || is_among "$key" $recorded ||
			! printf '%s\n' "$present" | cut -d ' ' -f 1 | grep -qxF "$key"; then
			members="$members,\"$key\":\"${pair#*=}\"" keys="$keys $key"
		elif [ "$(value_of "$key" "$present")" != "${pair#*=}" ]; then
			say "the node keeps its own value of the label $key"
		fi
	done
	for key in $recorded; do
		# shellcheck disable=SC2086
		is_among "$key" $keys || members=$members$(without "$key")
	done
	patch_node "$members" "\"${keys# }\""
}

# Takes away the handlers' labels, also those that the node registered with.
unlabel() {
	read_node
	members=''
	for key in $(echo "$(merged_labels) $recorded" | tr ' ' '\n' | sort -u); do
		[ "${key%%/*}" != "$label_domain" ] || members=$members$(without "$key")
	done
	[ -z "$members" ] || patch_node "$members"
}

forget_labels() {
	read_node
	# shellcheck disable=SC2086
	patch_node "$(without $recorded)" null
}

# Sets `pods` to a NAMESPACE/pods/NAME for each of the node's pods that uses a merged handler.
find_pods() {
	pods=''
	handlers=$(merged_labels | sed -n 's|.*/\([^.]*\)$|\1|p' | sort -u)
	[ -n "$handlers" ] || return 0
	# The cluster may have more classes for a handler than the recipe's.
	ask 200 GET /apis/node.k8s.io/v1/runtimeclasses
	classes=$(printf '%s\n' "$answer" | sed -n '
		/^      "metadata": {$/,/^      }/s/^        "name": "\(.*\)",$/class \1/p
		s/^      "handler": "\([^"]*\)".*/handler \1/p' | while read -r field value; do
		# shellcheck disable=SC2086
		if [ "$field" = class ]; then class=$value; elif is_among "$value" $handlers; then echo "$class"; fi
	done)
	ask 200 GET "/api/v1/pods?fieldSelector=spec.nodeName=$NODE,status.phase!=Succeeded,status.phase!=Failed"
	pods=$(printf '%s\n' "$answer" | sed -n '
		/^      "metadata": {$/,/^      }/s/^        "\(name[a-z]*\)": "\(.*\)",$/\1 \2/p
		s/^        "runtimeClassName": "\([^"]*\)".*/class \1/p' | while read -r field value; do
		# shellcheck disable=SC2086
		case $field in
		name) pod=$value ;;
		namespace) space=$value ;;
		class) ! is_among "$value" $classes || echo "$space/pods/$pod" ;;
		esac
	done)
}

# Waits as long as a disruption budget or a pod takes, as `kubectl drain` does.
evict_pods() {
	while find_pods && [ -n "$pods" ]; do
		waits=''
		for pod in $pods; do
			request POST "/api/v1/namespaces/$pod/eviction" \
				"{\"apiVersion\":\"policy/v1\",\"kind\":\"Eviction\",\"metadata\":{\"name\":\"${pod##*/}\"}}"
			case $code in
			2?? | 404) waits="$waits$newline  $pod is evicted" ;;
			*) waits="$waits$newline  $pod: $(complaint)" ;;
			esac
		done
		announce "waiting for pods to go:$waits"
		pause 10
	done
}
