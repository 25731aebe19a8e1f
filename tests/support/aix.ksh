# Stand-ins for AIX's commands, chosen by the name that this script is called by. Their state is files in $AIX.
# The layouts follow published output of AIX 6 and 7. Those of `lsattr -R` and `route get` follow IBM's manuals.
cd "$AIX" || exit
fail() { print -r -- "$*" >&2; exit 1; }
print -r -- "${0##*/} $*" >> log

show_interface() {
  [[ -e $1.flags ]] || fail "ifconfig: error loading /usr/lib/drivers/if_en: $1 is not attached"
  print "$1: flags=1e084863,480<$(<$1.flags)BROADCAST,NOTRAILERS,RUNNING,SIMPLEX,CHECKSUM_OFFLOAD(ACTIVE),CHAIN>"
  cat $1.addresses; print "\t $(<$1.options)"
}
attach() { [[ -e $1.flags ]] || { : > $1.flags; : > $1.addresses; print 1500 > $1.mtu; print "rfc1323 1" > $1.options; }; }
add_route() { printf '%-18s %-17s %-7s %3d %9d %-8s -      -\n' "$1" "$2" "$3" 0 12 en1 >> routes; }
add_address() {
  printf '\tinet %s netmask 0x%02x%02x%02x%02x broadcast %s\n' $2 ${3//./ } $4 >> $1.addresses
  grep "^${2%.*}/24 " routes >/dev/null || { add_route ${2%.*}.0 $2 UHSb; add_route ${2%.*}/24 $2 U; }
}

case ${0##*/}:$* in
uname:-s) print AIX ;;
uname:-M) print IBM,9080-HEX ;;
uname:-n) print "${AIX##*/}" ;;
oslevel:-s) print 7300-03-00-2446 ;;
"lsdev:-Cc adapter -F name") for file in ent*.queues_rx ent*.adapter_names; do [[ -e $file ]] && print ${file%.*}; done; true ;;
"lsattr:-El "*" -a "*" -F value") [[ -e $2.$4 ]] && cat $2.$4 || fail "lsattr: 0514-528 The \"$4\" attribute does not exist" ;;
"lsattr:-El "*)
  set -- $2.*; [[ -e $1 ]] || fail "lsattr: 0514-519 The following device was not found in the customized database."
  printf '%-15s %-14s %-52s %s\n' alt_addr '' 'Alternate Ethernet Address' True vlan_id 7 'Port VLAN ID' False
  for file; do printf '%-15s %-14s %-52s True\n' ${file#*.} "$(<$file)" 'Requested value'; done ;;
"lsattr:-R -l "*) cat allowed.$5 ;;
"chdev:-l en1 -a state=up")
  attach en1; print UP, > en1.flags; print up > en1.state
  add_address en1 $(<en1.netaddr) 255.255.255.0 127.0.1.255 ;;
"chdev:-l ent1 -a "*)
  [[ ! -e en1.flags ]] || fail "Method error (/usr/lib/methods/chgent): 0514-062 The specified device is busy."
  if [[ -e pause ]]; then : > paused; while [[ -e pause ]]; do sleep 1; done; fi
  [[ ! -e broken ]] || fail "Method error (/usr/lib/methods/chgent): 0514-040 Error initializing a device."
  print ${4#*=} > ent1.${4%=*}; print ent1 changed ;;
"mkdev:-l inet0") grep '^10.9/16 ' routes >/dev/null || add_route 10.9/16 127.0.1.254 UG; print inet0 Available ;;
ifconfig:-a) for file in en?.flags; do show_interface ${file%.*}; done ;;
ifconfig:-l) set -- en?.flags; print ${*%.flags} lo0 ;;
ifconfig:en?) show_interface $1 ;;
"ifconfig:en1 down detach") rm -f en1.flags en1.addresses en1.mtu en1.options; : > routes ;;
"ifconfig:en1 inet "*) attach en1; add_address en1 $3 $5 $7 ;;
"ifconfig:en1 up") print UP, > en1.flags ;;
"ifconfig:en1 mtu "*) print $3 > en1.mtu ;;
"ifconfig:en1 tcp_"*) print "$2 $3 $(<en1.options)" > en1.options ;;
netstat:-rn)
  print 'Routing tables\nDestination        Gateway           Flags   Refs     Use  If   Exp  Groups\n'
  print 'Route Tree for Protocol Family 2 (Internet):'
  print 'default            127.0.0.254       UG        1       696 en0      -      -'; sort routes ;;
netstat:-in)
  print 'Name  Mtu   Network     Address            Ipkts Ierrs    Opkts Oerrs  Coll'
  for file in en?.mtu; do print "${file%.*}   $(<$file)  link#2      a.c6.24.39.41.3    325     0    252     0     0"; done ;;
netstat:-an)
  grep ' 0A ' proc/net/tcp | while read -r _ end _; do printf 'tcp4       0      0  *.%d    *.*    LISTEN\n' 0x${end#*:}; done ;;
"route:-n get "*) [[ $3 = 127.0.0.1 ]] && print "   route to: $3\n  interface: en0" || print "   route to: $3\n  interface: en1" ;;
"route:add -host "*) add_route $3 $4 UGH ;;
"route:add -net "*" -netmask 255.255.0.0 "*) add_route ${3%.0.0}/16 $6 UG ;;
lparstat:*" 1")
  print '\nSystem configuration: type=Shared mode=Uncapped smt=8 lcpu=32 mem=8192MB psize=24 ent=2.00\n'; sleep $1
  print '%user  %sys  %wait  %idle physc %entc  lbusy  vcsw phint\n----- ----- ------ ------ ----- ----- ------ ----- -----'
  print "  2.0  60.5    0.0   37.5  $((1 + $(<ent1.queues_rx))).25  62.5   12.3   152     0" ;;
"entstat:-d en1")
  print "Max Collision Errors: 0                       No Resource Errors: $(($(grep -c entstat log) * 3))"
  print 'Hypervisor Send Failures: 5\n  Receiver Failures: 5\nHypervisor Receive Failures: 0' ;;
"ps:-o stat= -p "*) read -r _ _ state _ < proc/$4/stat && print $state ;;
"ps:-o pgid= -p "*) read -r _ _ _ _ group _ < proc/$4/stat && print $group ;;
*) print -r -- "${0##*/} $*" >> unknown; fail "${0##*/}: not a use that the stand-in knows: $*" ;;
esac
