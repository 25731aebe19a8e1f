# Makes, remakes or removes the one NVMe/TCP connection to $nqn. $count is its I/O queues, or none.
# Keys go from sysfs to the kernel through $kept, which is in memory, and never onto a command line.
fail() { printf '%s\n' "$*" >&2; exit 1; }
controllers() { grep -lsxF -e "$nqn" /sys/class/nvme/*/subsysnqn | sed 's,/subsysnqn$,,'; }
disks() { grep -lsxF -e "$nqn" /sys/block/*/device/subsysnqn | cut -d/ -f4 | grep -x 'nvme[0-9]*n[0-9]*'; }
identities() { for disk in $(disks); do [ -b "/dev/$disk" ] && cat "/sys/block/$disk/wwid"; done | sort; }
key() { read -r secret < "$2" && { [ "$secret" = none ] || printf ',%s=%s' "$1" "$secret"; }; }
within() { n=$(($1 * 10)); until eval "$2"; do [ $((n -= 1)) -gt 0 ] || return 1; sleep 0.1; done; }
umask 077
set -- $(controllers); before=
[ $# -le 1 ] || fail "$nqn is connected over $# paths, and bench drops none of them"
if [ $# = 1 ]; then
  [ "$(cat "$1/state") $(($(cat "$1/queue_count") - 1))" != "live $count" ] || exit 0
  udevadm settle --timeout=10 2>/dev/null
  for disk in $(disks); do
    users=$(users_of "/dev/$disk"; [ ! -e "/dev/ng${disk#nvme}" ] || users_of "/dev/ng${disk#nvme}")
    [ -z "$users" ] || fail "/dev/$disk is in use, so it stays connected: $users"
  done
  before=$(identities)
  [ "$count" = none ] || (
    printf %s "$options" &&
      for name in dhchap_secret dhchap_ctrl_secret; do [ ! -e "$1/$name" ] || key $name "$1/$name" || exit; done
  ) > "$kept" || { rm -f "$kept"; fail "the connection's options could not be noted in $kept"; }
  echo 1 > "$1/delete_controller" && within 60 '[ -z "$(controllers)" ]' || fail "${1##*/} could not be disconnected"
fi
rm -f "$kept.default"
[ "$count" != none ] || { rm -f "$kept"; exit; }
if [ -s "$kept" ]; then options=$(cat "$kept")
else
  for name in hostnqn hostid; do
    case $options in *,$name=*) ;; *) [ ! -s /etc/nvme/$name ] || options="$options,$name=$(cat /etc/nvme/$name)" ;; esac
  done
  [ -z "$secret_file" ] || options="$options,dhchap_secret=$(cat "$secret_file")" || exit
  [ -z "$ctrl_secret_file" ] || options="$options,dhchap_ctrl_secret=$(cat "$ctrl_secret_file")" || exit
fi
[ -d /sys/module/nvme_tcp ] || modprobe nvme-tcp
[ -c /dev/nvme-fabrics ] || fail "this kernel has no NVMe/TCP initiator (nvme-tcp)"
said=$(printf %s "$options$asked" | tee /dev/nvme-fabrics 2>&1 >/dev/null) ||
  fail "it could not connect (${said##*: }). Check the address, port, NQN and the target's access list; dmesg says more"
rm -f "$kept"
within 60 '[ "$(cat "$(controllers)/state")" = live ]' || fail "the connection did not become live"
granted=$(($(cat "$(controllers)/queue_count") - 1))
within 60 'now=$(identities); [ -n "$now" ] && [ "${before:-$now}" = "$now" ]' ||
  fail "the subsystem shows no namespace, or not those that it had"
udevadm settle --timeout=10 2>/dev/null
if [ "$count" = default ]; then [ $granted = "$(getconf _NPROCESSORS_ONLN)" ] || echo $granted > "$kept.default"
else [ $granted = "$count" ] || fail "the target granted $granted I/O queues, not $count"; fi
