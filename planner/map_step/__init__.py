"""A map step: a pure function of its model, its instruction and its item.

    items -> known already? -> alike? -> too long? split -> short? pack -> model -> checks -> combine parts -> rows

`question.py` holds what all the items share. `waves.py` decides which items are asked next, and how. `packs.py` asks
for many at once, `single.py` for one, and `parts.py` for one that does not fit.
"""
