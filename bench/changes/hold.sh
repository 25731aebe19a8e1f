# What a run, its lease and its undo script share on a host. Each of their files begins with $b_own, and most are empty,
# so that a full disk cannot keep them from being made. Names begin with b_, since users' commands run among them.

# Sets b_stamp, which tells process $1 from any other with that id. Fails if it has ended.
b_stamp() {
  b_stamp=0 b_group=
  [ -r /proc/self/stat ] || { kill -0 "$1" 2>/dev/null; return; }
  { read -r b_stamp < /proc/sys/kernel/random/boot_id; read -r b_stat < "/proc/$1/stat"; } 2>/dev/null || return
  set -- ${b_stat##*") "}
  b_stamp=$b_stamp-${20} b_group=$3
  [ "$1" != Z ]
}
# Says that this shell is at work: as a brief or patient write, or as the watcher.
b_mark() { b_stamp $$; b_mark=$b_own.$1.$$.$b_stamp; { true > "$b_mark"; } 2>/dev/null; }
# Whether another shell is at work as $1. Sets b_pid.
b_living() {
  for b_file in "$b_own.$1".*; do
    b_rest=${b_file##*."$1".}; b_pid=${b_rest%%.*}
    [ -e "$b_file" ] && [ "$b_pid" != $$ ] && b_stamp "$b_pid" && [ "$b_rest" = "$b_pid.$b_stamp" ] && return
  done
  return 1
}
b_end_brief_write() { b_living brief && [ "${b_group:-0}" -gt 1 ] && kill -s KILL -- "-$b_group"; }
# A write outlives a killed bench, and must not overtake the undo.
b_wait_for_writes() {
  b_waited=0
  while b_living brief || b_living patient; do
    [ $((b_waited += 1)) -le 300 ] || b_end_brief_write
    sleep 1
  done
}
# The fence. A writer makes its mark and then looks here; whoever takes the host does so and then looks for marks.
b_held() { [ -z "$b_hold" ] || { [ -e "$b_own.hold.$b_hold" ] && [ ! -e "$b_own.receipt" ]; }; }
# URG, since a process that has been given a dead watcher's id ignores it.
b_wake() { b_living watcher && kill -s URG "$b_pid"; }
b_end_lease() { rm -f "$b_own".lease.*; b_wake; }
b_remove_unit() { [ -z "$b_unit" ] || rm -f "$b_unit" "${b_unit%/*}/multi-user.target.wants/${b_unit##*/}"; }
b_clean_up() { [ ! -s "$b_own.clean" ] || sh "$b_own.clean"; }
# Once someone has removed the lock, the journal of that name may be a later run's.
b_disown() { ! grep -qs ' b_token=' "$b_journal" || grep -qsF " b_token=$b_token " "$b_journal" || b_journal=$b_own.none; }
# The lock goes with the last journal: a machine may be in a run under two names.
b_release() {
  b_end_lease; b_remove_unit; b_clean_up; b_disown
  rm -f "$b_journal" && rm -f "$b_own".* || return
  rm -f "$b_claim" 2>/dev/null
  set -- "$b_folder/bench-$b_token"-*.hold.*
  [ -e "$1" ] || grep -qs '^# journal: ' "$b_folder"/undo-*.sh ||
    ! grep -qsF "\"token\": \"$b_token\"" "$b_folder/lock" || rm -f "$b_folder/lock"
}
