#!/bin/sh
# Installs the programs that are missing, through the system's package manager, and says so first.
# usage: need.sh PROGRAM:DEBIAN_PACKAGE[:OTHER_PACKAGE]...     PROGRAM may be a path or a glob
set -eu
PATH="$PATH:/usr/sbin:/sbin"

present() {
  for candidate in $1; do
    if command -v "$candidate" >/dev/null 2>&1 || { [ "${candidate#/}" != "$candidate" ] && [ -e "$candidate" ]; }; then
      return 0
    fi
  done
  return 1
}

debian='' other=''
for wanted in "$@"; do
  present "${wanted%%:*}" && continue
  packages=${wanted#*:}
  debian="$debian ${packages%%:*}" other="$other ${packages##*:}"
done
[ -n "$debian" ] || exit 0

if command -v apt-get >/dev/null; then
  # Without a terminal to ask on, Debian's iperf3 package starts no daemon.
  install="{ apt-get -qq update || true; } && DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300 --no-install-recommends install$debian"
  other=$debian
elif command -v dnf >/dev/null; then install="dnf -y install$other"
elif command -v zypper >/dev/null; then install="zypper --non-interactive install$other"
elif command -v pacman >/dev/null; then install="pacman --noconfirm --needed -S$other"
elif command -v apk >/dev/null; then install="apk add$other"
else
  echo "Missing:$other. No known package manager is here: install them, then try again." >&2
  exit 2
fi

echo "Installing with the system's package manager:$other (details: install.log)" >&2
logged=$(dirname "$0")/logged.sh
if [ "$(id -u)" = 0 ]; then
  "$logged" sh -c "$install"
elif command -v sudo >/dev/null; then
  "$logged" sudo sh -c "$install"
else
  echo "That needs root, and sudo is not here. As root, run: $install" >&2
  exit 2
fi
