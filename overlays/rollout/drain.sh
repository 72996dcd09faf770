# Emptying the node of the pods that use the extension's handlers, with the care of `kubectl drain`.
running_pods="/api/v1/pods?fieldSelector=spec.nodeName=$NODE,status.phase!=Succeeded,status.phase!=Failed"

# classes_of HANDLERS: prints the RuntimeClasses in the answer that name one of the handlers.
classes_of() {
	printf '%s\n' "$answer" | awk -F '\t' -v handlers=" $1 " '
		{ split($1, path, "."); item = path[2] }
		$1 == "items." item ".metadata.name" { name[item] = $2 }
		$1 == "items." item ".handler" && index(handlers, " " $2 " ") { is_wanted[item] = 1 }
		END { for (item in is_wanted) printf "%s ", name[item] }'
}

# pods_of CLASSES: prints NAMESPACE, NAME, UID and STATE of each pod in the answer that has one of the classes.
pods_of() {
	printf '%s\n' "$answer" | awk -F '\t' -v classes=" $1 " '
		!/^items\./ { next }
		{ split($1, path, "."); item = path[2]; field = substr($1, length("items." item ".") + 1) }
		field ~ /^metadata\.(namespace|name|uid)$/ { about[item, path[4]] = $2 }
		field == "metadata.deletionTimestamp" { is_leaving[item] = 1 }
		field == "metadata.annotations.kubernetes.io/config.mirror" { is_static[item] = 1 }
		field ~ /^metadata\.ownerReferences\.[0-9]+\.controller$/ && $2 == "true" { has_controller[item] = 1 }
		field ~ /^spec\.volumes\.[0-9]+\.emptyDir($|\.)/ { has_data[item] = 1 }
		field == "spec.runtimeClassName" && index(classes, " " $2 " ") { is_wanted[item] = 1 }
		END {
			for (item in is_wanted) {
				if (is_leaving[item]) state = "leaving"
				else if (is_static[item]) state = "static"
				else if (!has_controller[item]) state = has_data[item] ? "bare-with-data" : "bare"
				else state = has_data[item] ? "with-data" : "evictable"
				print about[item, "namespace"], about[item, "name"], about[item, "uid"], state
			}
		}' | sort
}

# Sets `pods` to the node's pods that use a handler of the merged version.
find_pods() {
	pods=''
	handlers=$(merged_manifest | awk -F '\t' '$1 ~ /^handlers\.[0-9]+\.name$/ { printf "%s ", $2 }')
	[ -n "$handlers" ] || return 0
	# The cluster may have more classes for a handler than the recipe's.
	ask 200 GET /apis/node.k8s.io/v1/runtimeclasses
	classes=$(classes_of "$handlers")
	ask 200 GET "$running_pods"
	pods=$(pods_of "$classes")
}

# Prints a line for each of the pods that must not be evicted.
protected_pods() {
	printf '%s\n' "$pods" | while read -r space pod _ state; do
		case $EVICT_ALL:$state in
		*:static) echo "  $space/$pod is a static pod, which only the removal of its file stops" ;;
		true:*) ;;
		*:bare) echo "  $space/$pod has no controller" ;;
		*:with-data) echo "  $space/$pod has an emptyDir volume" ;;
		*:bare-with-data) echo "  $space/$pod has no controller, and has an emptyDir volume" ;;
		esac
	done
}

# evict NAMESPACE NAME UID: prints the outcome. The UID spares a pod that has taken the name since it was judged.
evict() {
	options="{\"preconditions\":{\"uid\":\"$3\"}}"
	request POST "/api/v1/namespaces/$1/pods/$2/eviction" \
		"{\"apiVersion\":\"policy/v1\",\"kind\":\"Eviction\",\"metadata\":{\"name\":\"$2\"},\"deleteOptions\":$options}"
	case $code in
	2?? | 404) echo "  $1/$2 is evicted" ;;
	*) echo "  $1/$2: $complaint" ;;
	esac
}

# Evicts the pods, and prints a line for each.
evict_pods() {
	printf '%s\n' "$pods" | while read -r space pod uid state; do
		if [ "$state" = leaving ]; then echo "  $space/$pod is stopping"; else evict "$space" "$pod" "$uid"; fi
	done
}

# Waits for as long as the pods and their disruption budgets take. While one pod is protected, none is evicted.
drain() {
	while find_pods && [ -n "$pods" ]; do
		protected=$(protected_pods)
		if [ -n "$protected" ]; then
			announce "waiting for someone to remove these pods; with --evict-all, all but static pods are evicted:$newline$protected"
		else
			announce "waiting for pods to go:$newline$(evict_pods)"
		fi
		pause 10
	done
}

# Two DaemonSets of one extension would undo each other's work at each start of their pods.
await_rivals() {
	while :; do
		ask 200 GET "$running_pods&labelSelector=nodegraft/extension=$name"
		rivals=$(printf '%s\n' "$answer" | awk -F '\t' -v own="$POD" '
			$1 ~ /^items\.[0-9]+\.metadata\.name$/ && $2 != own { printf " %s", $2 }')
		[ -n "$rivals" ] || return 0
		announce "waiting, because the node is in the pool of another DaemonSet of $name too, with the pod$rivals"
		pause 10
	done
}
