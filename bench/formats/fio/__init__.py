"""fio's output in its several forms. Each is read into jobs, which `groups` adds up to results."""
