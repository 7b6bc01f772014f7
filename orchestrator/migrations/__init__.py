"""All that planact knows of older formats. The rest of the code reads and writes only today's.

`format_3.py` says what format 3 changed, and so on. `database.py` and `files.py` apply those changes.
"""
