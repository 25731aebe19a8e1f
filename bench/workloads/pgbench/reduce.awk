# Reduces pgbench's logs on their host, so that neither memory nor the transfer grows with the number of transactions.
# A line is: client, number, latency in us or a word, script, and the end in seconds and microseconds.
BEGIN {
  for (i = 1; i < ARGC; i++) {
    if ((getline < ARGV[i]) > 0 && NF >= 6) {
      if (!epoch) epoch = $5
      began = ($5 - epoch) * 1e6 + $6 - $3
      if (!seen++ || began < start) start = began
    }
    close(ARGV[i])
  }
}
NF >= 6 {
  lines++
  at = ($5 - epoch) * 1e6 + $6 - start - warmup
  slot = int(at / interval)
  if (at < slot * interval) slot--
  if ($3 !~ /^[0-9]+$/) {
    if (at >= 0) { if ($3 == "skipped") skipped++; else failed++ }
    next
  }
  count[slot]++
  sum[slot] += $3
  if (at >= 0) bins[length($3) " " substr($3, 1, 4)]++
}
END {
  for (slot in count) printf "bench-interval %d %.0f %.0f\n", slot, count[slot], sum[slot]
  for (bin in bins) printf "bench-bin %s %.0f\n", bin, bins[bin]
  printf "bench-lines %.0f %.0f %.0f\n", lines, failed, skipped
}
