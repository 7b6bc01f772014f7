"""What orchestration costs, in planact and in its peers. `python -m benchmarks --help` lists the workloads."""
