# The writes of one round trip. It prints their exit codes; their own output goes to stderr, parted by $b_parting.

# Gives the lease $1 seconds from now, or ends it. Renewal and expiry both rename its file, so only one of them wins.
b_renew() {
  b_held || return
  [ "$1" != off ] || { b_end_lease; b_held; return; }
  set -- "$b_own.lease.$1.$$" "$b_own".lease.*
  mv -f "$2" "$1" 2>/dev/null || (umask 077; true > "$1") 2>/dev/null
  b_held || return
  b_wake && return 0
  # In a scope of its own, systemd does not end it along with bench's login or service.
  b_start='[ -n "$2" ] && systemd-run --scope --quiet true && exec systemd-run --scope --quiet sh "$1"; exec sh "$1"'
  [ ! -e "$b_own.sh" ] || (cd / && nohup $(command -v setsid) sh -c "$b_start" sh "$b_own.sh" "$b_unit" &) \
    </dev/null >/dev/null 2>&1 3>&- 4>&- 5>&-
}
b_begin() {
  trap '' HUP; b_mark "$1"; b_codes=
  # Output goes to a file where one can be made, so that a cut connection cannot kill a write half-way with SIGPIPE.
  if (umask 077; echo > "$b_own.out.$$") 2>/dev/null
  then exec 5>&1 3>&2 4<"$b_own.out.$$" >>"$b_own.out.$$" 2>&1; rm -f "$b_own.out.$$"
  else exec 5>&1 3>&2 4</dev/null >&2; fi
}
# Runs $2, unless the check $1 fails, which ends the round trip.
b_write() {
  b_held || { b_codes="$b_codes lost"; b_finish; }
  [ -z "$1" ] || (eval "$1") >/dev/null 2>&1 3>&- 4<&- 5>&- || b_finish
  (b_text=$2; set --; eval "$b_text") 3>&- 4<&- 5>&-
  b_code=$?; b_codes="$b_codes $b_code"; printf %s "$b_parting"
  [ $b_code = 0 ] || [ -z "$b_stop_at_failure" ] || b_finish
}
b_finish() {
  [ -z "$b_short_lease" ] || b_renew "$b_short_lease"
  rm -f "$b_mark"; cat <&4 >&3; echo "$b_codes end" >&5; exit 0
}
