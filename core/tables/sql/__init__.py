"""SQL over tables that is right, or says why not.

SQLite does the work, but it has no decimals, dates or large integers, and it takes a word for 0. So a query is parsed
(`parsing`), its names are resolved (`names`, `scopes`), and it is rewritten by its types (`rewriting`) to call
exact functions (`functions`) where SQLite's own would be wrong. `cells` says how values are stored, and `doubts` what a
result's reader should be told. `query` puts these together for a run's results, and the analyst does for its files.

These modules import sqlglot, so import them late.
"""
