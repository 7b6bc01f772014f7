"""`planact ui --demo`. Its tools are real, over made-up data, and its model's replies are scripted."""

from planact.service.console.demo.examples import EXAMPLES
from planact.service.console.demo.team import orchestrator

__all__ = ["EXAMPLES", "orchestrator"]
