# The watcher. It sleeps for as long as its lease's name says, and each renewal starts that sleep anew, so it never
# wakes inside a window. A boot starts it with the seconds that bench has to log in again.

b_tools() { grep -lsF "BENCH_TRIAL=$b_token-" /proc/[0-9]*/environ | cut -d/ -f3; }
b_expire() {
  b_wait_for_writes
  for b_signal in TERM KILL; do
    b_pids=$(b_tools); [ -z "$b_pids" ] || { kill -s $b_signal $b_pids; sleep 2; }
  done
  [ -n "$b_changes" ] || { rm -f "$b_mark"; b_release; exit; }
  b_clean_up; b_disown
  echo "time $(date -u '+%Y-%m-%d %H:%M:%S UTC')" >> "$b_own.receipt"
  if [ -e "$b_journal" ]; then sh "$b_journal" --unattended; elif [ ! -e "$b_own.changed" ]; then rm -f "$b_claim"; fi
  echo end >> "$b_own.receipt"
  b_remove_unit; rm -f "$b_mark"; sync; exit
}

cd "$b_home" || cd /
if [ -n "$1" ]; then
  b_living watcher && exit
  [ ! -e "$b_own.receipt" ] || { b_mark patient; b_expire; }  # the reboot cut an undo short
  rm -f "$b_own".lease.*; (umask 077; true > "$b_own.lease.$1.boot")
fi
trap 'kill $b_sleeper 2>/dev/null' URG
b_mark watcher; b_watching=$b_mark
while :; do
  set -- "$b_own".lease.*
  [ -e "$1" ] || { sleep 1; set -- "$b_own".lease.*; }  # it may have been in the middle of a rename
  [ -e "$1" ] || { rm -f "$b_watching"; set -- "$b_own".lease.*; [ -e "$1" ] || exit 0; b_mark watcher; }
  b_seconds=${1##*.lease.}
  sleep "${b_seconds%%.*}" & b_sleeper=$!
  [ -e "$1" ] && wait $b_sleeper || { kill $b_sleeper 2>/dev/null; wait; continue; }
  b_mark patient
  mv "$1" "$b_own.receipt" 2>/dev/null && { trap '' URG; rm -f "$b_watching"; b_expire; }
  rm -f "$b_mark"
done
