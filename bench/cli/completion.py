"""Callbacks for click's `shell_complete`. They offer nothing, rather than fail, where there is no database."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem, get_completion_class

from bench.model.errors import BenchError

if TYPE_CHECKING:
    from bench.store import RunSummary

# This replaces click's script, which loses RUN:STATE where bash parts words at the colon, and leaves names unquoted.
_BASH = r"""_bench_complete() {
    local line=${COMP_LINE:0:COMP_POINT} words kind value
    read -a words <<< "$line"
    [[ $line == *[^\\]' ' ]] && words+=('')
    local typed=${words[-1]} kept=
    [[ $typed == *:* && $COMP_WORDBREAKS == *:* ]] && kept=${typed%:*}:
    COMPREPLY=()
    while IFS=, read -r kind value; do
        [[ $kind == plain ]] && COMPREPLY+=("$(printf %q "${value#"$kept"}")")
    done < <(COMP_WORDS=$line COMP_CWORD=$((${#words[@]} - 1)) _BENCH_COMPLETE=bash_complete "$1")
}
complete -o default -F _bench_complete bench"""


def complete_run(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    """Offers the runs' numbers and labels."""
    return _starting_with(typed, {name: run.name for name, run in _runs_by_name(ctx).items()})


def complete_state(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    """Offers the states' names, and `RUN:STATE` as soon as something is typed."""
    words: dict[str, str] = {}
    for name, run in _runs_by_name(ctx).items():
        states = [state.name for state in run.states if not state.skipped]
        if any(state.kind == "step" for state in run.states):
            states.append("tuned")
        for state in states:
            words.setdefault(state, f"run {run.number}")
            if typed:
                words.setdefault(f"{name}:{state}", run.name)
        if name == run.label and len(run.states) == 1:
            words.setdefault(name, f"run {run.number}")
    return _starting_with(typed, words)


def complete_metric(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    from bench.model.metrics import METRICS

    return _starting_with(typed, {name: kind.label for name, kind in METRICS.items()})


def script(root: click.Command, shell: str) -> str:
    if shell == "bash":
        return _BASH
    completer = get_completion_class(shell)
    assert completer
    return completer(root, {}, "bench", "_BENCH_COMPLETE").source()


def _runs_by_name(ctx: click.Context) -> dict[str, RunSummary]:
    from bench.store import open_store

    try:
        with open_store(ctx.params.get("db")) as store:
            runs = store.summaries()
    except BenchError:
        return {}
    by_name: dict[str, RunSummary] = {}
    for run in reversed(runs):
        for name in filter(None, (str(run.number), run.label)):
            by_name.setdefault(name, run)
    return by_name


def _starting_with(typed: str, words: dict[str, str]) -> list[CompletionItem]:
    return [
        CompletionItem(word, help=about if about.isprintable() else None)
        for word, about in words.items()
        if word.startswith(typed) and word.isprintable()
    ]
