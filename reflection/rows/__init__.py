"""Checks of a map step's rows: where each extracted value stands in its item, and how far two models agree."""
