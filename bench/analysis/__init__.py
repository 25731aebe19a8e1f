"""Pure statistics: trials in, comparisons out. Nothing here sees a database, a host or a chart."""
