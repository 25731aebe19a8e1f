#!/bin/sh
# A stand-in for grubby, for a made-up tree in $ROOT. It follows grubby-bls, the script that Fedora and RHEL install:
# entries come newest first, a parameter is known only as it is spelt, and an edit rewrites a line with single blanks.
set -f
environment=$ROOT/boot/grub2/grubenv
for option; do
  case $option in
    --info=*) info=${option#*=} ;;
    --update-kernel=ALL) update=1 ;;
    --remove-args=*) remove=${option#*=} ;;
    --args=*) add=${option#*=} ;;
    *) echo "grubby: invalid option \"$option\"" >&2; exit 1 ;;
  esac
done
[ ! -e "$ROOT/broken" ] || [ -z "$update" ] || exit 1

updated() {
  for word in $1; do
    for gone in $remove $add; do [ "${word%%=*}" != "${gone%%=*}" ] || continue 2; done
    printf '%s ' "$word"
  done
  printf '%s' "$add"
}
rewrite() { # FILE, and what stands before and after the words
  words=$(updated "$(sed -n "s|^$2\(.*\)$3\$|\1|p" "$1")")
  sed -i "s|^$2.*|$2$(echo $words)$3|" "$1"
}

saved=$(sed -n 's/^saved_entry=//p' "$environment")
kernelopts=$(sed -n 's/^kernelopts=//p' "$environment")
index=0
for id in $(ls "$ROOT/boot/loader/entries" | sed -n 's/[.]conf$//p' | sort -rV); do
  file=$ROOT/boot/loader/entries/$id.conf
  if [ "$update" ]; then
    grep -q '^options.*$kernelopts' "$file" || rewrite "$file" 'options '
  elif [ "$info" = ALL ] || [ "${saved:-0}" = "$id" ] || [ "${saved:-0}" = $index ]; then
    options=$(sed -n "s|\$kernelopts|$kernelopts|; s/^options *//p" "$file")
    echo "index=$index"
    sed -n 's|^linux *\(.*\)|kernel="/boot\1"|p' "$file"
    echo "args=\"$(echo $options | sed 's/root=[^ ]* *//')\""
    echo $options | sed -n 's/.*root=\([^ ]*\).*/root="\1"/p'
    sed -n 's|^title *\(.*\)|title="\1"|p' "$file"
    echo "id=\"$id\""
  fi
  index=$((index + 1))
done
if [ "$update" ]; then
  rewrite "$environment" kernelopts=
  rewrite "$ROOT/etc/default/grub" 'GRUB_CMDLINE_LINUX="' '"'
  [ -f "$ROOT/etc/kernel/cmdline" ] || sed -n 's/^options *//p' "$file" > "$ROOT/etc/kernel/cmdline"
  rewrite "$ROOT/etc/kernel/cmdline"
fi
