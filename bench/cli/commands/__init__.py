"""The commands, in a module for each topic. A command imports what is slow to load only when it is called."""

# Each module's commands, with their lines in `bench --help`. The help therefore imports none of the modules.
# A command has a docstring only if its own help says more than this line.
TOPICS = {
    "running": {
        "run": "Measure a scenario's states, put the hosts back, print the ladder.",
        "tune": "Search for the best settings, and prove their gain on fresh rounds.",
        "plan": "Show what a run would change and how long it would take.",
        "rerun": "Run a stored run's scenario, vars and options again, as a new run.",
        "fleet": "Run a scenario on every host of an inventory, and pool the results.",
    },
    "watching": {
        "resume": "Go on after an interruption, or add rounds.",
        "restore": "Put back what a dead run left changed.",
        "status": "Show where a running run or fleet is.",
        "stop": "End a running run or fleet, and wait until its hosts are back.",
    },
    "trying": {"try": "Measure a command with and without a setting, with no scenario file."},
    "reviewing": {
        "compare": "Compare two states: the change, its interval and a verdict.",
        "show": "Show one run's ladder, settings and warnings.",
        "report": "Write a run's charts, page and notebook.",
        "history": "Follow one metric, such as latency_mean, from run to run.",
        "persist": "Write a measured state as permanent configuration.",
    },
    "housekeeping": {
        "list": "List the runs, oldest first.",
        "label": "Give a run a label, which names it wherever its number does.",
        "note": "Add a line to a run's notes, and print them.",
        "tag": "Tag a run, to find it with `bench list --tag`.",
        "delete": "Delete runs for good, with all their trials.",
    },
    "exchanging": {
        "import": "Import fio, iperf3, netperf or sockperf output, tidy CSV, or a packed run.",
        "export": "Print runs as tidy CSV: one row per trial and metric.",
        "pack": "Put a whole run into one file, which `bench import` takes into another database.",
    },
    "inspecting": {
        "inspect": "Show a host's CPUs, NUMA nodes, L3 groups, NICs and NVMe/TCP queues.",
        "doctor": "Find what will spoil a measurement on a host.",
        "core-latency": "Group CPUs by core-to-core latency, and check the groups against L3.",
    },
    "starting": {
        "init": "Copy the shipped scenarios to ./scenarios/.",
        "knobs": "List the settings that a step can apply, or explain one.",
        "workloads": "List the tools that a workload can run, or explain one and its options.",
        "completion": "Print the script that completes commands, runs and states.",
    },
}
SUMMARIES = dict(sorted(command for commands in TOPICS.values() for command in commands.items()))

# The order of `bench --help`. Every command is in one group, and those of the first two have an example in their help.
GROUPS = {
    "Measure": ("try", "run", "tune", "fleet", "plan", "init"),
    "Read the results, and keep a tuning": ("show", "compare", "report", "history", "persist"),
    "Watch, continue or undo a run": ("status", "stop", "resume", "rerun", "restore"),
    "Look at a host": ("doctor", "inspect", "core-latency"),
    "Bring results in, and take them out": ("import", "export", "pack"),
    "Keep the database in order": ("list", "label", "note", "tag", "delete"),
    "Reference and shell": ("knobs", "workloads", "completion"),
}
