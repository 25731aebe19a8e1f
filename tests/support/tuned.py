"""A stand-in for tuned, after its source: it knows [sysctl] without includes. tests/lab has the real daemon."""

import re

from tests.support.knobs import TreeHost

# Like tuned, it remembers the values that it finds when it applies a profile, and writes those when it takes it away.
_LIBRARY = r"""conf=$ROOT/etc/tuned memory=$ROOT/run/tuned/memory pid=$ROOT/run/tuned/tuned.pid
log() { echo "2026-01-01 00:00:00,000 $1 tuned.stand_in: $2" >> $ROOT/var/log/tuned/tuned.log; }
take_away() { while read -r file value; do echo "$value" > "$file"; done < $memory; : > $memory; }
apply() {
  grep -q manual $conf/profile_mode || { echo guest > $conf/active_profile; echo auto > $conf/profile_mode; }
  for name in $(cat $conf/active_profile); do
    log INFO "loading profile: $name"
    grep '^vm\.' $conf/profiles/$name/tuned.conf | while IFS== read -r key value; do
      file=$ROOT/proc/sys/vm/${key#vm.}
      [ -e $file ] || { log ERROR "Failed to read sysctl parameter '$key', the parameter does not exist"; continue; }
      grep -q "^$file " $memory || echo "$file $(cat $file)" >> $memory
      echo "$value" > $file
    done
  done
}
"""
_ADM = """case $1 in
  profile) shift; echo "$*" > $conf/active_profile; echo manual > $conf/profile_mode ;;
  off) : > $conf/active_profile; echo manual > $conf/profile_mode ;;
  auto_profile) echo auto > $conf/profile_mode ;;
  recommend) echo guest; exit ;;
  *) exit ;;
esac
take_away; apply"""
_SERVICE = """case $1 in
  start) [ -e $pid ] || { apply; echo 7 > $pid; } ;;
  stop) take_away; rm $pid ;;
  *) [ -e $pid ] ;;
esac"""
DEFAULTS = {"a": "1", "b": "1", "c": "1"}
PROFILES = {"guest": {"a": "2", "b": "2"}, "fast": {"a": "3", "c": "3"}, "partial": {"a": "4", "missing": "4"}}


class TunedHost(TreeHost):
    def __init__(self, root, *, runs=True, active="", mode=""):
        super().__init__(root)
        self.put({f"/proc/sys/vm/{name}": value for name, value in DEFAULTS.items()})
        self.put({"/etc/tuned/tuned-main.conf": "profile_dirs = /etc/tuned/profiles", "/proc/7/comm": "tuned"})
        for name, text in {"/etc/tuned/active_profile": active, "/etc/tuned/profile_mode": mode}.items():
            self._place(name).write_text(text and text + "\n")
        self._place("/run/tuned/memory").touch()
        self._place("/var/log/tuned/tuned.log").touch()
        for name, values in PROFILES.items():
            self.add_profile(name, "[sysctl]\n" + "".join(f"vm.{key}={value}\n" for key, value in values.items()))
        self.program("tuned-adm", _LIBRARY + _ADM)
        self.program("systemctl", "exit 1")
        self.put({"/etc/init.d/tuned": "#!/bin/sh\n" + _LIBRARY + _SERVICE})
        self._place("/etc/init.d/tuned").chmod(0o755)
        if runs:
            self.run("/etc/init.d/tuned start")

    def moved(self, text):
        return re.sub(r"(?<![\w/.*-])/(var/log/tuned|usr/lib/tuned)", rf"{self.root}/\1", super().moved(text))

    def add_profile(self, name, text):
        self.put({f"/etc/tuned/profiles/{name}/tuned.conf": text})

    def values(self):
        return {name: self.text(f"/proc/sys/vm/{name}") for name in DEFAULTS}

    def state(self):
        """With what the daemon remembers, which shows only when its profile is next taken away."""
        return self.snapshot("/proc", "/etc/tuned", "/run/tuned")
