# shellcheck shell=bash
check "containerd has the handler" equal "$(cri handlers)" "extra runc"
check "the unit has run" eventually 10 grep -qx 1 /run/small
check "status agrees" equal "$(reported 'j["ok"], j["warnings"]')" "[true, []]"
