"""Taking a host: a free one for a new run, or one that an earlier process or connection of this run has left."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from bench.changes import decide
from bench.changes.context import RunContext, best_effort
from bench.changes.entries import Entry, Status
from bench.changes.folder import Contents, Holder, StateFolder
from bench.changes.hold import Hold
from bench.changes.journal import Journal, entries_of, token_in
from bench.changes.receipt import Receipt
from bench.changes.settings import is_pending, keeps_edits, read_settings, shown
from bench.knobs import Reading, Setting
from bench.model.errors import BenchError, NotRestored


class WrongHost(NotRestored):
    """The name leads to another machine than the one that the run began on."""


def check_free(folder: StateFolder, token: str, context: RunContext) -> list[Hold]:
    """Raise unless the host is free, or this run's. Returns the holds that an ended run has left on a restored host."""
    contents, name = folder.contents(), folder.host.name
    holder = contents.holder
    stems = [stem for stem in contents.journals if token_in(contents.journal(stem) or "") != token]
    if (holder.token == token) if holder else not stems:
        return []
    if holder and not holder.token and not stems:
        raise BenchError(f"{name}: {folder.file('lock')} is not bench's. Set BENCH_STATE_DIR to a folder of its own.")
    if holder and (alive := contents.may_be_alive()) is not False:
        gone = "" if alive else f" If you know that it is dead, run `{folder.restore_command()} --force`."
        raise BenchError(
            f"{name} is held by {holder} ({holder.process}). Wait for it, or end it with `bench stop`.{gone}"
        )
    holds = [Hold(folder, holder or Holder(""), stem=stem) for stem in stems or [""]]
    if not all(_reads_as_found(Journal(hold, context), contents) for hold in holds):
        by = holder or "an earlier run"
        raise NotRestored(f"{name} is still changed by {by}. Put it back first with `{folder.restore_command()}`.")
    return holds


def _reads_as_found(journal: Journal, contents: Contents) -> bool:
    """Only a host that has put itself back is read: nothing of its run can write there any more."""
    token, stem = journal.hold.holder.token, journal.hold.stem
    if (text := contents.journal(stem)) is None:
        return not contents.own(token, stem, "changed")
    receipt = contents.receipt(token, stem)
    if not (receipt and receipt.complete and contents.own(token, stem, "receipt")):
        return False
    journal.load(text)
    _follow_receipt(journal, receipt)
    entries, readings = entries_of([journal]), journal.read(journal.entries)
    originals = {place: entries[place].original for place in decide.targets(entries, decide.Aim())}
    pending = any(is_pending(setting, result) for (_, setting), result in readings.items())
    journal.hold.read_back = not (pending or receipt.failed or decide.not_back(entries, originals, readings, {}))
    return journal.hold.read_back


def release_ended_run(folder: StateFolder, token: str, context: RunContext) -> list[Hold]:
    holds = check_free(folder, token, context)
    for hold in holds:
        hold.release_ended()
    return holds


def acquire(journal: Journal, settings: Collection[Setting], context: RunContext) -> None:
    """Lock a free host, claim its settings and start its lease, or else leave nothing there."""
    hold = journal.hold
    release_ended_run(hold.folder, hold.holder.token, context)
    hold.lock()
    journal.held = True
    try:
        hold.take()
        hold.claim(settings)
        journal.lease.start()
    except BenchError:
        if not journal.is_needed:
            with contextlib.suppress(BenchError):
                journal.release()
        raise


def check_identity(journal: Journal, context: RunContext, *, has_journal: bool) -> None:
    name, expected, found = journal.host.name, journal.expected, journal.hold.identity
    if not expected or expected.is_same_machine(found, has_journal=has_journal, any_namespace=context.any_namespace):
        return
    if expected.is_same_machine(found, has_journal=False, any_namespace=True):
        raise WrongHost(
            f"{name} is in another network namespace than when the run began. Type the command in that one. "
            "If it is gone, as after a container's restart, `bench restore --force` writes the old values in this one."
        )
    remedy = f"Type the command on {expected.name}" if journal.host.is_local else "See that the address leads to it"
    raise WrongHost(f"{name} was {expected.name} when the run began, and is another host now ({found.name}). {remedy}.")


def take_over(journal: Journal, context: RunContext) -> bool:
    """Fence off every earlier writer, and wait for its last write. False if the run has nothing left on the host."""
    hold, token, contents = journal.hold, journal.hold.holder.token, journal.hold.folder.contents()
    was_held, text = journal.held, contents.journal(hold.stem)
    # Someone may have deleted the lock. The journal still says what is changed.
    named = (token_in(text or ""), getattr(contents.holder, "token", None))
    ours = next((each == token for each in named if each), text is not None)
    if not was_held and ours and text is not None:
        journal.load(text)
    check_identity(journal, context, has_journal=ours)
    if was_held and hold.is_ours(contents) is False:
        journal.held = False
        journal.lease.stop()
        raise NotRestored(f"another process has taken it over ({contents.holder and contents.holder.process})")
    if was_held and hold.is_ours(contents) is None and not ours:
        journal.held = False
        if not hold.is_claimed():  # whoever restored the host took the claim away too
            journal.lease.stop()
            return False
        journal.forget_what_is_saved()
        acquire(journal, (), context)  # the state folder was emptied
        return True
    if not ours:
        return False
    hold.take()
    journal.held = True
    for step in (hold.sign, journal.lease.start):
        with best_effort():  # a full disk must not stop a restore
            step()
    hold.wait_until_idle(context)
    contents = hold.folder.contents()
    receipt, text = contents.receipt(token, hold.stem), contents.journal(hold.stem)
    if text is not None and (receipt or not was_held):  # as its last write saved it, and as the lease read it
        journal.load(text)
    elif not was_held:
        journal.entries = {}
    if receipt:
        context.listener.say("\n".join(receipt.lines(journal.host.name)))
        _follow_receipt(journal, receipt)
        hold.accept_receipt()
        with best_effort():
            journal.lease.start()
    refresh_found(journal, all_of_them=not was_held or bool(receipt))
    return True


def take_back(journal: Journal, context: RunContext) -> None:
    """After a lost connection, with a write perhaps still on its way. Raises HoldLost."""
    if not journal.hold.is_ours(journal.hold.folder.contents()):
        raise journal.hold.lost()
    journal.hold.take()
    journal.hold.wait_until_idle(context)
    journal.lease.renew()


def refresh_found(journal: Journal, *, all_of_them: bool) -> None:
    """Read the `found` settings anew, since a change that bench did not make is not bench's to undo.

    While bench's writes are in force, only an edited file counts as one: anything else may be their late effect.
    """
    own = [each for each, entry in journal.entries.items() if entry.status == Status.FOUND]
    for (_, setting), result in read_settings(journal.host, filter(None if all_of_them else keeps_edits, own)).items():
        if isinstance(result, Reading):
            journal.entries[setting] = Entry.as_found(setting, result.configured)


def _follow_receipt(journal: Journal, receipt: Receipt) -> None:
    journal.unfinished = [what for what in journal.unfinished if what not in receipt.undone]
    for setting in list(journal.unstarted):
        if {shown(setting.key), setting.restart} <= set(receipt.undone):
            del journal.unstarted[setting]
    for (_, setting), result in journal.read(journal.entries).items():
        journal.entries[setting] = decide.after_the_lease(
            journal.entries[setting],
            result,
            undone=shown(setting.key) in receipt.undone,
            keeps_edits=keeps_edits(setting),
        )
