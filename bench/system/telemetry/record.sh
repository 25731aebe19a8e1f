# Prints a Linux host's counters at a window's edges, and sleeps in between. readings.py reads the output.
# Given: root (of /proc and /sys), tag, the ports as arguments, and in hundredths of a second from now:
# opens, closes, next (the first reading inside the window), step (between those) and overtime.
# Starting a process costs more than most of the reading, so few are started inside the window.

clock() {
    read -r up _ </proc/uptime
    now=$((${up%.*} * 100 + 1${up#*.} - 100 - began))
}

# In the background, since only `wait` gives way to a trap at once.
set_alarm() {
    clock
    left=$(($1 > now ? $1 - now : 0))
    sleep "$((left / 100)).$((left / 10 % 10))$((left % 10))" >/dev/null &
}

sleep_until() {
    set_alarm "$1"
    wait $!
}

find_irqs() {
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
    # To print /proc/interrupts the kernel visits every CPU for every IRQ. Since Linux 4.9 each has a file of its own.
    # That has a column for each possible CPU, and no heading that would show a gap in their numbers.
    irq_files=${irqs:+proc/interrupts} own= possible=
    read -r possible <sys/devices/system/cpu/possible
    case $possible in *,* | [!0]* | '') return ;; esac
    for irq in $irqs; do
        [ -r "sys/kernel/irq/$irq/per_cpu_count" ] || return
        # Ports can share an IRQ.
        case $own in *"/$irq/"*) ;; *) own="$own sys/kernel/irq/$irq/per_cpu_count" ;; esac
    done
    irq_files=$own
}

find_sensors() {
    for sensor in sys/class/hwmon/*; do
        read -r name <"$sensor/name" || continue
        case $name in coretemp | k10temp | zenpower | cpu_thermal) sensors="$sensors $sensor/temp1_input" ;; esac
    done
    # Found once, before the window: with hundreds of CPUs the search costs as much as the reading.
    for clock in sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_cur_freq; do
        [ -r "$clock" ] && sensors="$sensors $clock"
    done
}

# For a subshell: prints its own id, which is the host's newest, and the tool's processes. Given: the last such answer.
# A large host has thousands of processes. After one look at all, only ids given out since can be new, unless they
# wrapped. A few before those are looked at again, since a process gets its tag a moment after its id.
find_tool() {
    read -r newest _ </proc/self/stat
    echo "$newest"
    oldest=$(($1 - 30)) candidates=
    [ "$1" != 0 ] && [ "$1" -lt "$newest" ] || exec grep -lszxF -e "BENCH_TRIAL=$tag" proc/[0-9]*/environ
    shift
    for file; do
        id=${file#*/}
        id=${id%/*}
        # One above the newest is from before a wrap.
        [ "$id" -ge "$oldest" ] && [ "$id" -lt "$newest" ] || candidates="$candidates $file"
    done
    if [ $((newest - oldest)) -lt 500 ]; then
        id=$oldest
        while [ "$id" -lt "$newest" ]; do
            [ ! -e "proc/$id" ] || candidates="$candidates proc/$id/environ"
            id=$((id + 1))
        done
    else
        for process in proc/[0-9]*; do
            id=${process#*/}
            [ "$id" -lt "$oldest" ] || [ "$id" -ge "$newest" ] || candidates="$candidates $process/environ"
        done
    fi
    exec grep -lszxF -e "BENCH_TRIAL=$tag" $candidates /dev/null
}

find_threads() {
    found=$(find_tool $tool)
    # A command of its own, so that the trap comes first and a search that SIGTERM cut short counts for nothing.
    tool=${found:-0}
    set -- $tool
    shift
    threads=
    for file; do
        process=${file%/*}
        # A thread's id opens its whole process too.
        case $threads in *"/task/${process#*/}/"*) continue ;; esac
        for thread in "$process"/task/*/stat; do threads="$threads $thread"; done
    done
}

counters() {
    find_threads
    clock
    echo "@reading $1 $now"
    # With getline, a file that has gone is no error.
    awk -v irqs="$irqs " '
        function take(file) {
            if (file ~ /task/) print
            else if (file ~ /dev$/) print "dev", $0
            else if (file ~ /per_cpu_count$/) print "irq", $0
            else if (file !~ /interrupts$/) { if (/^(cpu[0-9]|Tcp:)/) print }
            else if (!rows++) print "columns", $0
            else if (match($0, /^ *[0-9]+:/) && index(irqs, " " (substr($0, 1, RLENGTH - 1) + 0) " ")) print "row", $0
        }
        BEGIN {
            for (n = 1; n < ARGC; n++) {
                if ((file = ARGV[n]) == "@whole") print file
                else while ((getline < file) > 0) take(file)
                close(file)
            }
        }
    ' proc/stat proc/net/dev proc/net/snmp $irq_files @whole $threads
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
began=0 tool=0 irqs= irq_files= sensors=
clock
began=$now
# The mark spoils a line that the signal cut short, whose number would otherwise pass for whole.
trap 'trap "" TERM; echo @cut; counters final; exit' TERM
find_irqs "$@"
find_sensors
set_alarm "$closes"
closing=$!
set_alarm $((closes + overtime))
overdue=$!
counters start
sleep_until "$opens"
counters open
while [ "$next" -lt "$closes" ]; do
    sleep_until "$next"
    counters second
    gauges "$@"
    next=$((next + step))
done
wait "$closing"
counters close
trap exit TERM
gauges "$@"
wait "$overdue"
# A tool that started late is still at work.
while :; do
    counters late
    gauges "$@"
    sleep_until $((now + overtime)) || exit
done
