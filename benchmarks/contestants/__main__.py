"""Serve trials: `python -m benchmarks.contestants MODULE [PROFILE]` calls a function of MODULE for each line read."""

import asyncio
import cProfile
import importlib
import json
import os
import sys
from contextlib import nullcontext


def serve(name, profile_prefix=None):
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a contestant prints must not pass for a reply
    module = importlib.import_module(f"benchmarks.contestants.{name}")
    profile = cProfile.Profile() if profile_prefix else nullcontext()
    print(json.dumps("ready"), file=replies)
    with asyncio.Runner() as runner:  # one loop for all trials: some peers share their HTTP client between them
        for line in sys.stdin:
            function, arguments = json.loads(line)
            with profile:
                measured = runner.run(getattr(module, function)(**arguments))
            if profile_prefix:
                profile.dump_stats(f"{profile_prefix}-{os.getpid()}.prof")
            print(json.dumps(measured), file=replies)


if __name__ == "__main__":
    serve(*sys.argv[1:])
