# Finds the last line that sets $key in $section. Nothing else of the file is printed. Offsets count bytes.
# job=look: the sections, the quotes that the key has, and its value. job=edit: the edit that gives it $value.
function fold(name) { name = tolower(name); gsub(/-/, "_", name); return name }
function value_length(text,  at, c, quote, last) {
  for (at = 1; at <= length(text); at++) {
    c = substr(text, at, 1)
    if (quote != "") { if (c == "\\") at++; else if (c == quote) quote = "" }
    else if (c == " " || c == "\t") { if (substr(text, at + 1, 1) ~ /[#;]/) break; continue }
    else if (c == "\"" || c == "\047") quote = c
    last = at
  }
  return last > length(text) ? length(text) : last + 0
}
BEGIN { key = fold(ENVIRON["key"]); wanted = fold(ENVIRON["section"]); new = ENVIRON["value"]; job = ENVIRON["job"] }
{
  line = $0; start = offset + 0; offset += length($0) + 1; before = eol
  if (NR == 1 && substr(line, 1, 3) == "\357\273\277") { line = substr(line, 4); start = top = 3 }
  if (sub(/\r$/, "", line)) eol = "\r\n"; else if (offset <= ENVIRON["size"] + 0 || NR == 1) eol = "\n"
  if (NR == 1) first_eol = eol
  raw = line; gsub(/\302\240/, "  ", line)  # a no-break space, pasted from a web page, counts as blank
  if (line ~ /\r./) odd = 1
  if (line ~ /^[ \t]*\[[^]]*\][ \t]*([#;].*)?$/) {
    section = line; sub(/^[ \t]*\[[ \t]*/, "", section); sub(/[ \t]*\].*/, "", section); section = fold(section)
    if (job == "look") print "section " section
  } else if (match(line, /^[ \t]*[A-Za-z0-9_][^ \t=:]*/)) {
    named = RLENGTH; name = substr(line, 1, named); sub(/^[ \t]*/, "", name); rest = substr(line, named + 1)
    if (section == "") has_top = 1
    if (match(rest, /^([ \t]*=|:)/)) {
      gap = RLENGTH; style = rest ~ /^:/ ? ": " : rest ~ /^=/ ? "=" : " = "
      if (substr(rest, gap + 1) ~ /^[ \t]+[#;]/) span = 0
      else { match(substr(rest, gap + 1), /^[ \t]*/); gap += RLENGTH; span = value_length(substr(rest, gap + 1)) }
    } else if (rest ~ /^[ \t]+[^ \t#;]/) {
      match(rest, /^[ \t]+/); gap = RLENGTH; span = value_length(substr(rest, gap + 1)); spaced = 1
    } else gap = span = 0
    if (fold(name) == key && job == "look") print "in " section
    if (fold(name) == key && section == wanted) {
      found = NR; old = substr(raw, named + gap + 1, span); bare = !gap; key_end = start + named; value_at = key_end + gap
      line_at = start - length(before); line_size = length(line) + length(before)
      if (NR == 1) line_size += (offset <= ENVIRON["size"] + 0) * length(eol)
    }
  } else if (match(line, /^[ \t]*[#;][ \t]*[^ \t=]+[ \t]*=[ \t]*["\047]/)) {
    name = line; mark = substr(line, RLENGTH, 1); sub(/^[ \t]*[#;][ \t]*/, "", name); sub(/[ \t=].*/, "", name)
    if (fold(name) == key) suggested = mark
  }
  if (section == wanted && line ~ /[^ \t]/) { end = start + length(line); end_eol = eol }
}
END {
  if (odd) { print "it has a carriage return inside a line. Save it with LF or CRLF line ends" | "cat >&2"; exit 1 }
  now = !found ? "(not set)" : bare ? "(no value)" : old
  if (found && old ~ /^\((not set|no value)\)$/) { print "bench keeps the value " old " for itself" | "cat >&2"; exit 1 }
  if (job == "look") { if (has_top) print "section "; print "quote " suggested }
  if (job != "edit") { print "value " now; exit }
  if (style == "") style = spaced ? " " : " = "
  text = ENVIRON["key"] (new == "(no value)" ? "" : style new)
  # A new line goes in with the line break before it, and out again with that, so the file's end stays as it is.
  if (now == new "") printf "0 0 "
  else if (new == "(not set)") printf "%d %d ", line_at, line_size
  else if (found && new == "(no value)") printf "%d %d ", key_end, value_at - key_end + length(old)
  else if (found) printf "%d %d %s", value_at, length(old), (bare ? style : "") new
  else if (end) printf "%d 0 %s", end, end_eol text
  else if (wanted == "") printf "%d 0 %s", top, text (NR ? first_eol : "\n")
  else { print "it has no section [" wanted "]" | "cat >&2"; exit 1 }
}
