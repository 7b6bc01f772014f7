"""How outside text travels through a plan. `roles/tools/outside_guard.py` acts on what is found here."""
