#!/bin/sh
# Puts back what a bench run changed on this host. Prefer `bench restore`, which also reads every value back.
# Without bench: run this file with sh, as its owner, once that run has ended.
LC_ALL=C; PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin"; export LC_ALL PATH
failed=0
try() { printf '%s\n' "$1"; sh -c "$2"; }
must() { try "$@" || { printf 'FAILED: %s\n' "$1" >&2; failed=1; }; }

must 'conf -> 1' 'printf %s 1 > /@FOLDER@/conf'
must '/@FOLDER@/a -> 1' 'ls -Ld /@FOLDER@/a >/dev/null && printf %s 1 | tee /@FOLDER@/a >/dev/null'
echo 'If this host has booted with the changed settings, reboot it to finish.'
[ "$failed" = 0 ] || exit 3
cd /@FOLDER@/state && rm -f undo-local.sh && set -- undo-*.sh && if [ ! -e "$1" ]; then rm -f lock busy timer.* ./*.new; fi
exit 0

# journal: {"format": 1, "entries": [{"setting": {"knob": "file", "key": "/@FOLDER@/a", "where": {"path": "/@FOLDER@/a", "ending": ""}, "restart": "", "reboot": false, "drops_link": false, "transient": false}, "old": "1", "group": 1, "written": true}, {"setting": {"knob": "slow", "key": "conf", "where": {"folder": "/@FOLDER@"}, "restart": "", "reboot": true, "drops_link": false, "transient": false}, "old": "1", "group": 2, "written": true}], "moved": [], "as_found": {"/@FOLDER@/a": "1"}, "vms": [], "vms_stopped": false, "reboot": {"boot": "@BOOT@", "for": "conf = 2"}, "last_commands": []}
