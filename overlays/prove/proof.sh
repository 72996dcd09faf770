# Proving a handler by starting a sandbox under it, and removing that again.
# Each result is a file named for the handler, or `_default`, with the keys invocation, result and reason.
proof_directory=/run/nodegraft-proofs
# This file names the runtime's socket while a sandbox of a proof may exist.
probe_marker=$proof_directory/.socket
# The name has no `-`, which would nest it under systemd.
probe_cgroup=nodegraft_probe

# record_proof HANDLER RESULT [REASON]
record_proof() {
	[ -n "$invocation" ] && mkdir -p $proof_directory || return 0
	printf 'invocation=%s\nresult=%s\nreason=%s\n' "$invocation" "$2" "$(joined "${3-}" ' ')" >$proof_directory/.new &&
		mv -f $proof_directory/.new "$proof_directory/${1:-_default}"
}

# proof_of HANDLER: prints the result of the last proof since the runtime started.
proof_of() {
	proof=$(cat "$proof_directory/${1:-_default}" 2>/dev/null)
	if is_among "invocation=$invocation" "$proof"; then below result= "$proof"; else echo unproven; fi
}

# failed_proofs HANDLER: prints the reason, if its last proof failed.
failed_proofs() {
	[ "$(proof_of "$1")" = failed ] || return 0
	printf 'no sandbox starts under %s: ' "$(handler_title "$1")"
	sed -n 's/^reason=//p' "$proof_directory/${1:-_default}"
}

handler_title() {
	if [ -n "$1" ]; then echo "the handler $1"; else echo "the node's default handler"; fi
}

# network_for HANDLER: prints `node` or `pod`. CNI plugins may refuse a pod that the cluster does not
# know, but Kata takes over the interfaces that it finds, so only the two known types get the node's.
network_for() {
	lookup containerd.defaultRuntimeName "$cri_config"
	lookup "containerd.runtimes.${1:-$value}.runtimeType" "$cri_config" || lookup runtime_type "$(handler_in "$1" "$manifest")"
	case $value in io.containerd.runc.v2 | io.containerd.runsc.v1) echo node ;; *) echo pod ;; esac
}

# Prints the parent that kubelet's pods would have. containerd 1 does not say which driver it uses.
cgroup_parent() {
	if call RuntimeConfig ''; then
		is_among "1.1${tab}1" "$(answer 1 '')" && driver=cgroupfs || driver=systemd
	elif lookup cgroup_driver "$state"; then
		driver=$value
	else
		lookup containerd.defaultRuntimeName "$cri_config"
		is_among "containerd.runtimes.$value.options.SystemdCgroup${tab}true" "$cri_config" && driver=systemd || driver=cgroupfs
	fi
	if [ "$driver" = systemd ]; then echo $probe_cgroup.slice; else echo /$probe_cgroup; fi
}

# sandbox_request HANDLER node|pod
sandbox_request() {
	metadata=$(text 1 "probe-${1:-default}")$(text 2 "nodegraft-$(cat /proc/sys/kernel/random/uuid)")$(text 3 nodegraft)
	# As under kubelet, each container would have a PID namespace of its own.
	namespaces=$(small 2 1)
	[ "$2" = pod ] || namespaces=$(small 1 2)$namespaces
	linux=$(text 1 "$parent")$(nested 2 "$(nested 1 "$namespaces")")
	nested 1 "$(nested 1 "$metadata")$(nested 8 "$linux")"
	text 2 "$1"
}

# Prints the IDs of the sandboxes that proofs have started.
probe_sandboxes() {
	list_sandboxes | awk -F '\t' '$3 ~ /^nodegraft\/probe-/ { print $1 }'
}

# containerd cannot stop a gVisor sandbox that was created and failed to start. runsc's processes
# have the sandbox's random ID as an argument, and its shim works in a directory of that name.
kill_sandbox() (
	[ ${#1} = 64 ] || exit 0
	set +f
	for arguments in /proc/[0-9]*/cmdline; do
		process=${arguments%/cmdline}
		directory=$(readlink "$process/cwd")
		if [ "${directory##*/}" = "$1" ] || grep -qsxzF -e "$1" "$arguments"; then
			kill -KILL "${process#/proc/}" 2>/dev/null
		fi
	done
)

# A running kubelet removes sandboxes that it does not know, so only one that stays is a failure.
remove_sandbox() {
	request=$(text 1 "$1")
	for pause in 0 1 3; do
		sleep $pause
		call StopPodSandbox "$request" 30 && call RemovePodSandbox "$request" 30 && return
		is_among "$1" "$(probe_sandboxes)" || return 0
		kill_sandbox "$1"
	done
	return 1
}

# try_sandbox HANDLER node|pod: prints why no sandbox starts, or nothing.
try_sandbox() {
	if [ "$2" = pod ] && ! is_network_ready; then
		echo "it needs a pod network, which the node does not have yet"
		return
	fi
	say detail "starting a sandbox under $(handler_title "$1"), on the network of the $2"
	mkdir -p $proof_directory && printf '%s\n' "$socket" >$probe_marker
	# kubelet allows two minutes too. Starting a sandbox may pull the pause image.
	if ! call RunPodSandbox "$(sandbox_request "$1" "$2")" 120; then
		printf '%s\n' "$cri_error"
	elif ! remove_sandbox "$(value_of 1 "$(answer '' 1)")"; then
		echo "its sandbox cannot be removed: $cri_error"
	fi
}

# Removes the sandboxes of proofs that failed or were killed, and their cgroup.
clear_probes() {
	for sandbox in $(probe_sandboxes); do
		remove_sandbox "$sandbox" || say warning "cannot remove the sandbox $sandbox of a proof: $cri_error"
	done
	# cgroup v1 has a tree for each controller.
	for tree in /sys/fs/cgroup $(list_directory /sys/fs/cgroup | grep -v '/cgroup/.*\.'); do
		[ ! -d "$tree/$probe_cgroup" ] || rmdir "$tree/$probe_cgroup"
		[ ! -d "$tree/$probe_cgroup.slice" ] || systemctl stop $probe_cgroup.slice
	done 2>/dev/null
	rm -f $probe_marker
}

clear_killed_proof() {
	[ -z "$baking" ] && [ -f $probe_marker ] || return 0
	socket=$(cat $probe_marker)
	clear_probes
}

# gVisor's shim drops what runsc says of its flags, so runsc is asked with the same flags.
runsc_complaint() {
	table=$(handler_in "$1" "$manifest")
	is_among "runtime_type${tab}io.containerd.runsc.v1" "$table" || return 0
	runsc=$(find_program "$(programs_of "$table" | tail -n 1)") || return 0
	flags=$({ below options.runsc_config. "$table" && below flags. "$table"; } | sed "s/^/--/; s/$tab/=/")
	# shellcheck disable=SC2086 # a list of flags
	said=$("$runsc" $flags --root=$work/runsc list 2>&1) || echo "; runsc says: $(printf '%s\n' "$said" | head -n 1)"
}

# Prints `proven`, or why the node's default handler starts no sandbox.
prove_default() {
	if [ "$cri_code" != 0 ]; then
		printf '%s\n' "$cri_error"
		return
	fi
	parent=$(cgroup_parent)
	why=$(try_sandbox '' "$(network_for '')")
	clear_probes
	printf '%s\n' "${why:-proven}"
}

# insist HANDLER NETWORK: like `try_sandbox`, but kubelet may remove a sandbox that is still starting,
# so a failure counts only if it comes twice.
insist() {
	[ -z "$(try_sandbox "$1" "$2")" ] || try_sandbox "$1" "$2"
}

# leave_unproven HANDLER REASON
leave_unproven() {
	record_proof "$1" unproven "$2"
	say warning "the handler $1 is unproven: $2"
}

# prove_handler HANDLER: for a node whose default handler has just started a sandbox.
prove_handler() {
	network=$(network_for "$1")
	why=$(insist "$1" "$network")
	if [ -z "$why" ]; then
		record_proof "$1" proven
		say note "the handler $1 is proven: a sandbox started, and was removed"
	elif [ "$network" = pod ] && excuse=$(try_sandbox '' pod) && [ -n "$excuse" ]; then
		leave_unproven "$1" "$excuse"
	else
		record_proof "$1" failed "$why$(runsc_complaint "$1")"
		failed_proofs "$1"
	fi
}

# prove HANDLERS BEFORE: proves the default handler and then these, and prints why any has failed.
# BEFORE is what `prove_default` said before the change, and is empty where nothing has changed.
prove() (
	verdict=$(prove_default)
	[ "$verdict" = proven ] || [ "$2" != proven ] || verdict=$(prove_default)
	if [ "$verdict" = proven ]; then
		record_proof '' proven
		parent=$(cgroup_parent)
		for handler in $1; do prove_handler "$handler"; done
		clear_probes
	elif [ "$2" = proven ]; then
		record_proof '' failed "$verdict"
		failed_proofs ''
	else
		[ "$cri_code" != 0 ] || verdict="the node's default handler starts no sandbox: $verdict"
		record_proof '' unproven "$verdict"
		for handler in $1; do leave_unproven "$handler" "$verdict"; done
		[ -n "$1" ] || say warning "$name is unproven: $verdict"
	fi
)
