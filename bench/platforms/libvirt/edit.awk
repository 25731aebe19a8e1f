# Edits a domain as `virsh dumpxml` prints it: an element a line, with fixed indentation and single quotes.
# $edits has words such as vdb.io=native for a disk's driver, or scsi0.iothread=1 for a SCSI controller's.
# It adds the IOThreads that they name. One that they free goes too, if $iothreads is set, like :1:2:, and lacks its id.
function attribute(line, name) {
  return match(line, " " name "='[^']*'") ? substr(line, RSTART + length(name) + 3, RLENGTH - length(name) - 4) : ""
}
function set(at, name, value,    text) {
  text = value == "default" ? "" : " " name "='" value "'"
  if (!sub(" " name "='[^']*'", text, lines[at])) sub("<driver", "<driver" text, lines[at])
}
{ lines[NR] = $0 }
/^  <vcpu[ >]/ { vcpu = NR }
/^  <iothreads>/ { counted = NR; count = $0; gsub(/[^0-9]/, "", count) }
/^    <iothread id=/ { listed[attribute($0, "id") + 0] = NR }
/^  <devices>/ { devices = 1 }
!devices { next }
/^    <[a-z]/ { start = NR; is_disk = /^    <disk / }
/^    <controller type='scsi'/ { starts["scsi" attribute($0, "index")] = NR }
/^      <target / && is_disk { starts[attribute($0, "dev")] = start }
/^      <driver/ { drivers[start] = NR }
END {
  if (!vcpu) exit 1
  for (n = split(ENVIRON["edits"], words, " "); n; n--) {
    split(words[n], edit, /[.=]/)
    if (!(edit[1] in starts)) { print "The VM has no device " edit[1] "." > "/dev/stderr"; exit 1 }
    start = starts[edit[1]]
    if (!(start in drivers)) {
      if (edit[3] == "default") continue
      ending = sub(/\/>$/, ">", lines[start]) ? "</controller>" : ""
      lines[start] = lines[start] "<driver/>" ending
      drivers[start] = start
    }
    at = drivers[start]
    if (edit[2] == "iothread") freed = attribute(lines[at], "iothread") + 0
    set(at, edit[2], edit[3])
    # libvirt accepts no definition with native I/O through the host's cache, not even between two edits.
    if (edit[2] == "cache" && edit[3] !~ /^(none|directsync)$/) sub(" io='native'", "", lines[at])
  }
  # libvirt gives the lowest free ids to the IOThreads that are not listed.
  for (start in drivers) {
    needed = id = attribute(lines[drivers[start]], "iothread") + 0
    if (id == freed) freed = 0
    if (!id || id in listed) continue
    for (other in listed) needed += other + 0 > id
    if (needed > count + 0) count = needed
  }
  if (freed && ENVIRON["iothreads"] != "" && !index(ENVIRON["iothreads"], ":" freed ":")) {
    if (freed in listed) { delete lines[listed[freed]]; count-- } else if (freed == count + 0) count--
  }
  for (n = 1; n <= NR; n++) {
    if (n in lines && n != counted) print lines[n]
    if (count + 0 && n == (counted ? counted : vcpu)) print "  <iothreads>" count "</iothreads>"
  }
}
