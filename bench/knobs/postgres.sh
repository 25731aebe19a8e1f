# Controls the scratch PostgreSQL in $folder, which bench made and will remove: sh THIS-FILE start|stop|restart|status
data=$folder/data
cd "$folder" || exit

# PostgreSQL refuses root. Nothing of the caller's environment gets through, since PGDATA and its kin name other servers.
as_owner() {
  set -- env -i PATH=/usr/bin:/bin LC_ALL=C "$@"
  [ -z "$owner" ] || set -- setpriv --reuid "$owner" --regid "$(id -g "$owner")" --clear-groups "$@"
  "$@" </dev/null
}

# After a crash, the number in the file may be that of another process.
status() {
  pid=$(head -n 1 "$data/postmaster.pid" 2>/dev/null) && grep -qszxF -- "$data" "/proc/$pid/cmdline"
}

create() {
  [ ! -d "$data" ] || return 0
  rm -rf new && mkdir -m 700 new && { [ -z "$owner" ] || chown "$owner:" new; } &&
    as_owner "$bin/initdb" -D "$folder/new" -U postgres -A trust -E UTF8 --no-locale --no-sync >/dev/null && mv new data
}

start() {
  ! status || return 0
  create && rm -f "$data/postmaster.pid" "$data/.s.PGSQL.5432.lock" "$data/log" || return
  as_owner "$bin/pg_ctl" start -s -w -t 120 -D "$data" -l "$data/log" -o "-h '' -k $data -p 5432" >/dev/null 2>&1 ||
    { as_owner tail -n 3 "$data/log" >&2; return 1; }
}

stop() {
  ! status || as_owner "$bin/pg_ctl" stop -s -w -t 120 -D "$data" -m "${1:-fast}"
}

case $1 in
  start | stop | status) "$@" ;;
  restart) stop && start ;;
  *) exit 2 ;;
esac
