#!/bin/sh
# Runs an installer with its output in install.log, and shows the end of that if it fails.
# usage: logged.sh COMMAND...
log=$(dirname "$(dirname "$0")")/install.log
"$@" >>"$log" 2>&1 && exit
code=$?
tail -n 20 "$log" >&2
echo "The installation failed. All of its output is in $log." >&2
exit "$code"
