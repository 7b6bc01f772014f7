"""Many machines: Temporal decides which worker does what, and the journal stays the one truth. Internal.

A client stores a run and hands it over (`client`), which begins a *term*. One Temporal activity drives the run for that
term (`driving`), and starts another for each unit of work (`dispatch`), which any worker performs (`units`). Activities
carry ids in and nothing out. Temporal retries one whose worker falls silent, and each attempt first takes a claim in
the store (`claims`), which shuts the attempts before it out.
"""
