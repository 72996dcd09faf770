# kubelet's arguments, read and extended from a command that runs before it in its own unit.
arguments_file=/run/nodegraft-kubelet/arguments

# Sets `kubelet_command` to the unit's command line, and `extra_variable` to the variable in it that takes more arguments.
find_kubelet_command() {
	kubelet_command=$(property ExecStart kubelet.service | sed -n 's/.* ; argv\[\]=\(.*\) ; ignore_errors=.*/\1/p')
	case $kubelet_command in
	*NODEADM_KUBELET_ARGS*) extra_variable=NODEADM_KUBELET_ARGS ;;
	*) extra_variable=KUBELET_EXTRA_ARGS ;;
	esac
}

# Prints FLAG<tab>VALUE for the last use of each flag that bears on the taints.
kubelet_flags() {
	find_kubelet_command
	# A unit that starts a wrapper does not show the variable, though the wrapper may use it.
	case $kubelet_command in *"$extra_variable"*) ;; *) kubelet_command="$kubelet_command \$$extra_variable" ;; esac
	printf '%s\n' "$kubelet_command" | awk "$flag_reader"
}

# Prints the taints that kubelet would register with, and fails if a file cannot be read.
# The flag replaces the setting, and the setting of each file replaces that of the files before it.
own_taints() {
	flags=$(kubelet_flags) taints=''
	if lookup --register-with-taints "$flags"; then
		printf '%s\n' "$value" | tr , '\n'
		return
	fi
	config_directory=$(value_of --config-dir "$flags")
	# kubelet goes through a subdirectory at its place in the order of names.
	parts=$([ ! -d "$config_directory" ] || find -H "$config_directory" -name '*.conf' ! -type d | tr / '\001' | sort | tr '\001' /)
	for file in $(value_of --config "$flags") $parts; do
		# Until kubeadm has written the file, kubelet does not start either.
		[ -e "$file" ] || continue
		found=$(awk "$taint_reader" "$file")
		case $? in
		0) taints=$found ;;
		3) ;;
		*) say warning "cannot read registerWithTaints in $file, so the taints of $name are not added to it" && return 1 ;;
		esac
	done
	printf '%s\n' "$taints"
}

# merged_taints LIST: prints the node's own taints and then these, or nothing if kubelet's must be left alone.
# kubelet refuses two taints with one key and effect, so of those the node's own stays.
merged_taints() {
	[ -n "$1" ] && own=$(own_taints) || return 0
	printf '%s\n' "$own" "$1" | awk -F '[=:]' 'NF && !seen[$1, $NF]++'
}

# add_kubelet_flag FLAG LIST: does nothing for an empty list.
add_kubelet_flag() {
	[ -n "$2" ] || return 0
	find_kubelet_command
	added_flags="${added_flags-} $1=$(joined "$2" ,)"
	arguments=$(printf '%s\n' "$(printenv $extra_variable)$added_flags" | sed 's/[\\"`$]/\\&/g')
	printf '%s="%s"\n' $extra_variable "$arguments" >$arguments_file
}
