#!/bin/sh
# Puts back what a bench run changed on this host. Prefer `bench restore`, which also reads every value back.
# Without bench: run this file with sh, as its owner, once that run has ended.
LC_ALL=C; PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin"; export LC_ALL PATH
failed=0
try() { printf '%s\n' "$1"; sh -c "$2"; }
must() { try "$@" || { printf 'FAILED: %s\n' "$1" >&2; failed=1; }; }

must 'a -> 1' '(cd /@FOLDER@ 2>/dev/null; value=1
sh tool a 1
)'
must '/@FOLDER@/plain -> it'"'"'s old' 'ls -Ld /@FOLDER@/plain >/dev/null && printf '"'"'%s\n'"'"' '"'"'it'"'"'"'"'"'"'"'"'s old'"'"' | tee /@FOLDER@/plain >/dev/null'
try 'b -> 2' '(cd /@FOLDER@ 2>/dev/null; value=2
printf %s 2 > b
)'
[ "$failed" = 0 ] || exit 3
cd /@FOLDER@/state && rm -f undo-local.sh && set -- undo-*.sh && if [ ! -e "$1" ]; then rm -f lock busy timer.* ./*.new; fi
exit 0

# journal: {"format": 1, "entries": [{"setting": {"knob": "file", "key": "/@FOLDER@/plain", "where": {"path": "/@FOLDER@/plain", "ending": "\n"}, "restart": "", "reboot": false, "drops_link": false, "transient": false}, "old": "it's old", "group": 1, "written": true}, {"setting": {"knob": "command", "key": "a", "where": {"get": "cat a", "set": "sh tool a $value", "folder": "/@FOLDER@"}, "restart": "", "reboot": false, "drops_link": false, "transient": false}, "old": "1", "group": 2, "written": true}], "moved": [{"knob": "command", "key": "b", "where": {"get": "cat b", "set": "printf %s $value > b", "folder": "/@FOLDER@"}, "restart": "", "reboot": false, "drops_link": false, "transient": false}], "as_found": {"/@FOLDER@/plain": "it's old", "a": "1", "b": "2"}, "vms": [], "vms_stopped": false, "reboot": {}, "last_commands": []}
