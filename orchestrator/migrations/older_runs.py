"""Rewrites for format 3 that add what earlier releases did not store, or drop what can no longer be checked."""

from planact.core.data.json import JsonObject, digest, dumps
from planact.core.journal import request_keys
from planact.migrations.migration import OldRun, Today


def say_whether_redacted(run: OldRun) -> None:
    """The first release did not mark what it had redacted, so any placeholder in the run is taken for a real one."""
    if run.job.get("redacted") is None:
        records = [run.job, *(step.data for step in run.steps)]
        run.job["redacted"] = any("[redacted]" in dumps(record) for record in records)


def fill_in_conversation(run: OldRun) -> None:
    """The first release kept a run's conversation only in its job. A fork is no turn of its source's conversation."""
    if run.job.get("conversation") is not None and not run.job.get("forked_from"):
        run.columns["conversation"] = digest([run.caller, run.job["conversation"]], 32)


def copy_digest_to_given(run: OldRun) -> None:
    """A write now has two fingerprints, and the first release stored only `digest`."""
    calls = [step.data for step in run.of_kind("call") if "digest" in step.data]
    for fork in run.of_kind("fork"):
        calls += [*fork.data["effects"], *fork.data.get("refused", ())]
    for call in calls:
        call.setdefault("given", call["digest"])
    for request in run.of_kind("request"):
        if fingerprint := request_keys.digest_in(request.key):
            request.data.setdefault("given", fingerprint)


def drop_setup(run: OldRun) -> None:
    """Both releases took a tool's fingerprint from only a part of its docstring, so none would match today's.

    A task with no `setup` is not checked for changed code, so one that spans the upgrade carries on.
    """
    for step in run.of_kind("model"):
        step.data.pop("setup", None)


def leave_queries_unchecked(run: OldRun) -> None:
    """A wrong query used to fail as a task, where its whole plan is now refused. A replay must take the same course."""
    run.job["checks_queries"] = False


def leave_recorded_queries_unchecked(recording: JsonObject, _: Today) -> None:
    recording["checks_queries"] = False


def mark_unnamed_service(run: OldRun) -> None:
    """All services without a name were called `default`. Each now derives its own, which cannot be known here."""
    if run.job.get("service") == "default":
        run.job["service"] = "unnamed"
