"""Many machines: Temporal decides which worker does what, and the journal stays the one truth. Internal.

A client stores a run and hands it over (`remote_run`), which begins a *term*. One Temporal activity drives the run for
that term (`run_activity`), and starts another for each unit of work (`dispatch`), which any worker performs
(`task_activity`). Activities carry ids in and nothing out. Temporal retries one whose worker falls silent, and each
attempt first takes a claim in the store (`stores.claims`), which shuts the attempts before it out.
"""
