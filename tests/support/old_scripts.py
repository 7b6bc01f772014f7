"""The scripts that made the releases' fixtures, as a model that is asked today would put them."""

from copy import deepcopy

from planact.migrations.plan_replies import in_scenario


def in_todays_words(script):
    scenario = {"replies": deepcopy(script)}
    in_scenario(scenario)
    return scenario["replies"]
