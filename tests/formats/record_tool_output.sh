#!/bin/sh
# Records tests/formats/recorded/ anew from the tools installed here. fio touches no disk; traffic stays on loopback.
set -eu
cd "$(dirname "$0")"; mkdir -p recorded; cd recorded

fio="fio --eta=never --ioengine=null --size=1g --time_based --runtime=1 --disk_util=0"
jobs="--name=reader --rw=randread --bs=4k --iodepth=4 --numjobs=2 --rate_iops=500
  --name=mixer --stonewall --rw=rw --bs=64k --rate_iops=200 --name=trimmer --stonewall --rw=trim --bs=8k --rate_iops=100"
$fio --output-format=normal,terse,json --terse-version=5 $jobs > fio-all-forms.txt
for version in 2 3 4; do $fio --minimal --terse-version=$version $jobs > fio-terse-$version.txt; done
$fio --output-format=normal,terse,json --runtime=2500ms --status-interval=1 --name=job --rate_iops=300 > fio-status.txt
$fio --output-format=json+ --unified_rw_reporting=both --name=job --rw=rw --rate_iops=20 > fio-unified.json
for run in 1 2 3; do $fio --output-format=normal,terse,json --name=job --rate_iops=300; done > fio-appended.txt
$fio --runtime=2 --name=job --numjobs=2 --rate_iops=400 --log_avg_msec=500 --output-format=json --output=fio-logged.json \
  --write_lat_log=windows --write_iops_log=windows --write_bw_log=windows
$fio --name=job --rate_iops=50 --write_lat_log=each --write_iops_log=each --write_bw_log=each > /dev/null

printf '[global]\nioengine=null\nsize=1g\ntime_based\nruntime=1\nrate_iops=100\niodepth=4\n[a]\nrw=randread\nnumjobs=2\n' > job
for port in 23601 23602; do timeout 25 fio --server=ip:127.0.0.1,$port > /dev/null 2>&1 & done; sleep 2
for form in text:normal json:json terse:terse; do
  fio --output-format=${form#*:} --client=ip:127.0.0.1,23601 job --client=ip:127.0.0.1,23602 job > fio-client-${form%:*}.txt
done
wait; rm job

port=23456
pair() {
  name=$1 json=$2; shift 2; port=$((port + 1))
  iperf3 -s -1 -B 127.0.0.1 -p $port $json > "iperf3-$name-server.txt" & sleep 1
  iperf3 -c 127.0.0.1 -p $port -t 2 -b 20M -l 1000 $json "$@" > "iperf3-$name.txt"; wait
}
for form in json text; do
  flag=; [ $form = text ] || flag=--json
  pair "$form-tcp" "$flag" -O 1
  pair "$form-reverse" "$flag" -R -P 2
  pair "$form-bidir" "$flag" --bidir
  pair "$form-udp" "$flag" -u
done
pair text-both-sides "" --get-server-output -V

sockperf server --tcp -i 127.0.0.1 -p 23499 > /dev/null & sleep 1
sockperf ping-pong --tcp -i 127.0.0.1 -p 23499 -t 1 > sockperf-half.txt
sockperf ping-pong --tcp -i 127.0.0.1 -p 23499 -t 1 --full-rtt > sockperf-full.txt
kill $!; wait || true
sockperf ping-pong --tcp -i 127.0.0.1 -p 23499 -t 1 > sockperf-refused.txt 2>&1
sed -i 's/"system_info":.*"\(,\{0,1\}\)$/"system_info":\t"Linux"\1/; /^Linux /d' iperf3-*
rm -f ./*_slat* ./*_clat* iperf3-text-both-sides-server.txt
