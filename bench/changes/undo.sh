# The lease runs this with --unattended. It then leaves edited files alone, writes a receipt, and releases nothing.
b_unattended=$1 b_failed= b_kept=
b_note() { [ -z "$b_unattended" ] || printf '%s %s\n' "$1" "$2" >> "$b_own.receipt"; }
# With nobody there to end it, a command that hangs would keep every other setting from being put back.
b_run() {
  if [ -n "$b_unattended" ] && [ -n "$b_limit" ] && timeout -s KILL 9 true 2>/dev/null
  then timeout -s KILL "$b_limit" sh -c "$1"
  else (b_text=$1; set --; eval "$b_text"); fi </dev/null
}
b_true() { [ -n "$1" ] && b_run "$1" >/dev/null 2>&1; }
# must|try|keep, the setting, its value, the command that sets it, a check that it has it, a check that bench left it so,
# and the seconds that each of them may take.
# keep is for a setting that the run has not moved: it is written only if this script moves it.
b_put() {
  b_limit=$7
  case $b_round,$1 in
    before,keep) ! b_true "$5" || b_kept="$b_kept<$2>"; return ;;
    before,* | first,keep) return ;;
    *,keep) case $b_kept in *"<$2>"*) ;; *) return ;; esac ;;
  esac
  if b_true "$5"; then [ $b_round = second ] || b_note undone "$2"; return; fi
  if [ -n "$b_unattended" ] && [ -n "$6" ] && ! b_true "$6"; then b_note edited "$2"; return; fi
  printf '%s -> %s\n' "$2" "$3"
  b_run "$4"
  case $?,$1 in
    0,* | 77,*) b_note undone "$2" ;;  # 77: it no longer exists
    *,must) printf 'FAILED: %s\n' "$2" >&2; b_failed=yes; b_note failed "$2" ;;
  esac
}
[ -n "$b_unattended" ] || { rm -f "$b_own".hold.*; b_end_lease; b_wait_for_writes; }
