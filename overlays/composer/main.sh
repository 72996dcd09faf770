#!/bin/sh
# Gives containerd the node's own configuration plus what the installed extensions add.
#   start    prints the shell command that starts containerd: composed or, if a step fails, the node's own
#   started  makes sure that CRI has loaded the composition
#   stopped  brings containerd back without whatever it died of
#   rescue   does the same from outside the unit, if the unit could run none of these
# The drop-ins of every release call the newest composer, so `started` and `stopped` may run twice.

# These come first, because any variable that is set below may replace one of the unit's.
if [ "$1" = start ]; then
	restore_unit_environment=$(export -p && printf 'umask ' && umask)
	own_command=$(/bin/sh "${0%/*}/command-line.sh")
	own_command_status=$?
fi

here=${0%/*}
unit=containerd.service
run=/run/nodegraft
composed=$run/containerd.toml
PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
export LC_ALL=C
unset NOTIFY_SOCKET
umask 077

. "$here/quote.sh"
. "$here/state.sh"
. "$here/ask.sh"
. "$here/suspects.sh"
if [ "$1" = start ]; then
	. "$here/divide.sh"
	. "$here/start.sh"
else
	. "$here/retry.sh"
	. "$here/started.sh"
	. "$here/stopped.sh"
	. "$here/rescue.sh"
fi

case $1 in
start | started | stopped | rescue) "$1" ;;
esac
