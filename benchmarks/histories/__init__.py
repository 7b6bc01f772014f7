"""Random histories of runs, checked against a ledger that is kept outside planact.

    machine.py      what can happen to any run, and what must hold afterwards
    bank.py         the tools' side: what really happened, and what a person allowed
    people.py       those who decide: in time, too late, or two at once
    deployments.py  the versions of the team, and the faults of the store
    payroll*.py     jobs that pay people, none of whom may be paid twice
    inbox*.py       jobs in which a mail gives orders, and a model obeys them
    labels.py       map steps with packs, reused answers and a provider's batch queue

To add a feature: give it a shape or a field in a job, a version of the team in deployments.py, or a rule in
machine.py. A rule has no precondition and draws nothing that depends on the run, since timing varies; if it does not
apply, it does nothing.
"""
