# shellcheck shell=sh
# Quotes words for the shell.

newline='
'

# Sets `quoted` to the arguments as the shell would have to read them.
quote() {
	quoted=''
	for unquoted; do
		quoted="${quoted:+$quoted }'"
		while case $unquoted in *\'*) ;; *) false ;; esac do
			quoted="$quoted${unquoted%%\'*}'\\''" unquoted=${unquoted#*\'}
		done
		quoted="$quoted$unquoted'"
	done
}
