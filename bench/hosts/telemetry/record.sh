# Prints a Linux host's counters at a window's edges, and sleeps in between. readings.py reads the output.
# Given: root (of /proc and /sys), tag, the ports as arguments, and in hundredths of a second from now:
# opens, closes, next (the first reading inside the window), step (between those) and overtime.

clock() {
    read -r up _ </proc/uptime
    now=$((${up%.*} * 100 + 1${up#*.} - 100 - began))
}

sleep_until() {
    clock
    left=$(($1 - now))
    [ "$left" -gt 0 ] || return 0
    # In the background, since only `wait` gives way to a trap at once.
    sleep "$((left / 100)).$((left / 10 % 10))$((left % 10))" >/dev/null 2>&1 &
    wait $!
}

find_counters() {
    for port; do
        # A virtio NIC's IRQs are its parent's.
        device=sys/class/net/$port/device
        [ -e "$device/irq" ] || [ -d "$device/msi_irqs" ] || device=$device/..
        if [ -d "$device/msi_irqs" ]; then
            for irq in "$device"/msi_irqs/*; do irqs="$irqs ${irq##*/}"; done
        elif read -r irq <"$device/irq" && [ "$irq" != 0 ]; then
            irqs="$irqs $irq"
        fi
    done
    for file in proc/net/dev proc/net/snmp ${irqs:+proc/interrupts}; do
        [ -r $file ] && tables="$tables $file"
    done
    for sensor in sys/class/hwmon/*; do
        read -r name <"$sensor/name" || continue
        case $name in coretemp | k10temp | zenpower | cpu_thermal) sensors="$sensors $sensor/temp1_input" ;; esac
    done
    # Found once, before the window: with hundreds of CPUs the search costs as much as the reading.
    for clock in sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_cur_freq; do
        [ -r "$clock" ] && sensors="$sensors $clock"
    done
}

# A large host has thousands of processes. After one look at all, only the younger ones can be new, unless ids wrapped.
# Those all begin with the digits that the oldest and the newest share.
find_tool() {
    read -r _ _ _ _ newest </proc/loadavg
    [ "$newest" -ge $$ ] || oldest=0
    shared=$oldest candidates=$elders
    while [ "$shared" -ne "$newest" ]; do shared=$((shared / 10)) newest=$((newest / 10)); done
    [ "$shared" -gt 0 ] || shared=[0-9]
    for process in proc/$shared*; do
        [ "${process#*/}" -lt "$oldest" ] || candidates="$candidates $process/environ"
    done
    tool=$(grep -lszxF -e "BENCH_TRIAL=$tag" $candidates /dev/null)
    [ "$oldest" != 0 ] || elders=$tool
    oldest=$(($$ - 100))
}

counters() {
    clock
    echo "@reading $1 $now"
    awk -v irqs="$irqs " '
        FILENAME ~ /interrupts$/ {
            if (FNR == 1) { columns = NF; print "columns", $0; next }
            if (match($0, /[0-9]+:/) && index(irqs, " " substr($0, RSTART, RLENGTH - 1) " "))
                for (i = 1; i <= columns; i++) sum[i] += $(i + 1)
            next
        }
        FILENAME ~ /dev$/ { print "dev", $0 }
        /^(cpu[0-9]|Tcp:)/
        END { printf "interrupts"; for (i = 1; i <= columns; i++) printf " %.0f", sum[i]; print "" }
    ' proc/stat $tables && echo @whole
    find_tool
    threads=
    for process in $tool; do threads="$threads ${process%/*}/task/*/stat"; done
    [ -z "$threads" ] || cat $threads
}

# These may ask a NIC's firmware or wake a CPU, so they come last and only at the end of a stretch.
gauges() {
    for port; do
        shift
        set -- "$@" "sys/class/net/$port"/device/hwmon/*/temp*_input
    done
    grep -Hs '' "$@" $sensors /dev/null
}

exec 2>/dev/null
cd "$root/" || exit
began=0 oldest=0 elders= irqs= sensors= tables=
clock
began=$now
trap 'trap "" TERM; echo; counters final; exit' TERM
find_counters "$@"
counters start
sleep_until "$opens"
counters open
while [ "$next" -lt "$closes" ]; do
    sleep_until "$next"
    counters second
    gauges "$@"
    next=$((next + step))
done
sleep_until "$closes"
counters close
trap exit TERM
gauges "$@"
# A tool that started late is still at work.
while sleep_until $((now + overtime)); do
    counters late
    gauges "$@"
done
