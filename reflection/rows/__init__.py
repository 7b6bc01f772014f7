"""Checks of a map step's rows. Two units of work do them, one before the step's waves and one after.

    sample: a person looks (`sample=`) -> an audit, a rewrite or an escalation (`agreement=`)
    waves:  the other items are asked
    check:  extracted values are looked for in their items and asked for again -> an audit of the table

`sampling.py` and `checking.py` are those two, and `findings.py` reads what they recorded.
"""
