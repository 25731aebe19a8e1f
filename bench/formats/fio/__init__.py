"""fio's output in its several forms. Each is read into jobs, which `jobs` adds up to results."""
