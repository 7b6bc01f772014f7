"""Random histories of a payroll run, checked against a ledger that is kept outside planact.

    jobs.py         the jobs that are drawn, and the scripted model that works on them
    bank.py         the tools' side: what really happened, and what a person allowed
    people.py       those who decide: in time, too late, or two at once
    deployments.py  the versions of the team, and the faults of the store
    machine.py      what can happen to a run, and what must hold afterwards

To add a feature: give it a shape or a field in jobs.py, a version of the team in deployments.py, or a rule in
machine.py. A rule has no precondition and draws nothing that depends on the run, since timing varies; if it does not
apply, it does nothing.
"""
