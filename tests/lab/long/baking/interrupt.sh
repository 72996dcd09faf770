# shellcheck shell=bash
# Interrupts `bake` and `test` at each stage. It runs in a directory with output/extra and cloud.qcow2.
# Without job control, bash starts a background job with SIGINT ignored.
set -m

# Prints the processes that work in this run's temporary directories.
workers() {
  find /proc/[0-9]*/cwd -maxdepth 0 -lname "$TMPDIR/*" 2>/dev/null | cut -d / -f 3 || true
}

has_qemu() {
  for process in $(workers); do grep -qs qemu-system "/proc/$process/comm" && return; done
  return 1
}

# interrupt SIGNAL STAGE ARGUMENT...: sends the signal to nodegraft alone, once it has printed STAGE and QEMU runs.
interrupt() {
  local signal=$1 stage=$2 status=0 sockets
  nodegraft "${@:3}" 2>said &
  until grep -qs "$stage" said && has_qemu; do
    kill -0 $!
    sleep 0.1
  done
  sockets=$(for process in $(workers); do grep -aos '/tmp/libguestfs[A-Za-z0-9]*' "/proc/$process/cmdline" || true; done)
  kill "-$signal" $!
  wait $! || status=$?
  cat said
  test $status = $((128 + $(kill -l "$signal")))
  test -z "$(workers)$(ls -A "$TMPDIR")$(findmnt -rno TARGET | grep -F "$TMPDIR" || true)"
  for directory in $sockets; do test ! -e "$directory"; done
  test -z "$(find . -maxdepth 1 -name '*node.raw*')"
  rm said
}

interrupt INT opening bake output/extra --disk cloud.qcow2 -o node.raw
interrupt TERM installing bake output/extra --disk cloud.qcow2 -o node.raw
interrupt INT 'booting a copy' test output/extra --disk cloud.qcow2
