"""Agents in a tool loop against the mock: what one turn costs, and how many agents a process carries."""

from functools import partial

from benchmarks.report import table, targets

_PLANACT, _COORDINATOR, _BARE = "planact", "planact's coordinator, reading tools", "bare `create` loop"
_READING = "planact, reading tools"
_PEERS = {
    "Microsoft Agent Framework": "agent_framework",
    "OpenAI Agents": "openai_agents",
    "LangChain agent": "langchain",
    "Pydantic AI": "pydantic_ai",
    "CrewAI": "crewai",
}
_PROTOCOLS = {"chat": "chat completions", "responses": "Responses", "messages": "Messages"}
_METHOD = (
    "A turn is one model call and, but for an agent's last, one trivial tool call, with 5 tools declared. planact "
    "journals every step to a SQLite file, and its tools have the default, writing effect unless a row says otherwise. "
    "The peers keep nothing on disk, and use their default HTTP client; planact's is the SDK's aiohttp transport."
)


def turns(bench):
    total, lengths = bench.size(80, 40), (10, 40)
    own, bare, floor = map(bench.contestant, ("planact_agent", "bare_loop", "floor"))
    peers = _peers(bench, _PEERS)
    entries = {
        _PLANACT: partial(_trial, bench, own, durable=True, effect="write"),
        _READING: partial(_trial, bench, own, durable=True, effect="read"),
        _COORDINATOR: partial(_trial, bench, own, durable=True, effect="read", coordinator=True),
        _BARE: partial(_trial, bench, bare),
        f"{_BARE} over aiohttp": partial(_trial, bench, bare, aiohttp=True),
        "the floor: SDK `post` and two commits": partial(_trial, bench, floor, durable=True),
    } | peers
    trials = {(name, n): partial(trial, total // n, n) for name, trial in entries.items() for n in lengths}
    samples = bench.interleaved(trials, 11)
    cpu = {key: 1000 * measured.median("cpu") / total for key, measured in samples.items()}
    rows = [
        [name, *(cell for n in lengths for cell in (cpu[name, n], samples[name, n].span("cpu", 1000 / total)))]
        for name in entries
    ]
    comparisons = []
    for n in lengths:
        cheapest = min((cpu[name, n] for name in peers), default=None)
        comparisons += [
            (f"{n} turns, against the bare loop", cpu[_PLANACT, n], cpu[_BARE, n], 1.0),
            (f"{n} turns, against the cheapest of {len(peers)} peers", cpu[_PLANACT, n], cheapest, 1.0),
            (f"{n} turns of the coordinator, against a specialist's", cpu[_COORDINATOR, n], cpu[_READING, n], 1.5),
            (f"{n} turns of the coordinator, against the bare loop", cpu[_COORDINATOR, n], cpu[_BARE, n], 1.0),
        ]
    return [
        f"{_METHOD} Medians of the CPU time of all threads, over {total} turns by one agent after another.",
        table(["CPU ms a turn", *(cell for n in lengths for cell in (f"{n} turns", "range"))], rows),
        targets(comparisons),
    ]


def protocols(bench):
    total, lengths = bench.size((160, (10, 40)), (4, (4,)))
    own = bench.contestant("planact_agent")
    trial = partial(_trial, bench, own, durable=True, effect="write")
    cases = {f"{n} turns, {form}": (n, form == "streamed") for n in lengths for form in ("whole", "streamed")}
    trials = {
        (api, case): partial(trial, total // n, n, api=api, stream=stream)
        for api in _PROTOCOLS
        for case, (n, stream) in cases.items()
    }
    cpu = {key: 1000 * measured.median("cpu") / total for key, measured in bench.interleaved(trials, 7).items()}
    comparisons = [
        (f"{name}, {case}, against chat completions", cpu[api, case], cpu["chat", case], 1.15)
        for api, name in _PROTOCOLS.items()
        for case in cases
        if api != "chat"
    ]
    return [
        f"planact's tool loop from `turns`, through each protocol. Medians of the CPU time of all threads, over "
        f"{total} turns. A stream has the events that its protocol requires, and its text in four pieces.",
        table(["CPU ms a turn", *cases], [[name, *(cpu[api, c] for c in cases)] for api, name in _PROTOCOLS.items()]),
        targets(comparisons),
    ]


def guard(bench):
    total, lengths = bench.size((160, (10, 40)), (4, (4,)))
    trial = partial(_trial, bench, bench.contestant("planact_agent"), durable=True, effect="write")
    trials = {(n, off): partial(trial, total // n, n, trusted=off) for n in lengths for off in (False, True)}
    cpu = {key: 1000 * measured.median("cpu") / total for key, measured in bench.interleaved(trials, 21).items()}
    return [
        "planact's tool loop from `turns`, in which every result is outside text, and the same with `trusted=True` on "
        f"the tools and the orchestrator. Medians of the CPU time of all threads, over {total} turns.",
        table(["CPU ms a turn", "guarded", "trusted"], [[f"{n} turns", cpu[n, False], cpu[n, True]] for n in lengths]),
        targets([(f"{n} turns, against no guard", cpu[n, False], cpu[n, True], 1.05) for n in lengths]),
    ]


def crowd(bench):
    agents, length, milliseconds = bench.size((200, 10, 100), (20, 3, 20))
    peers = _peers(bench, [name for name in _PEERS if name != "CrewAI"])  # it would take over a minute a trial
    own = bench.contestant("planact_agent")
    entries = {_PLANACT: partial(_trial, bench, own, durable=True, effect="write")} | peers
    trials = {name: partial(trial, agents, length, milliseconds, together=True) for name, trial in entries.items()}
    samples = bench.interleaved(trials, 1)
    fastest = min(peers, key=lambda name: samples[name].median("wall"), default=None)
    if not bench.quick:
        finalists = {name: trials[name] for name in (_PLANACT, fastest) if name}
        for name, more in bench.interleaved(finalists, 4).items():
            samples[name] += more
    wall = {name: measured.median("wall") for name, measured in samples.items()}
    rows = [[name, wall[name], samples[name].span("wall"), samples[name].median("cpu")] for name in samples]
    return [
        f"{agents} agents at once in one process, {length} turns each, {milliseconds} ms a model call: ideally "
        f"{length * milliseconds / 1000:g} s. Each agent is a run of its own in planact. After the first round, only "
        f"planact and the fastest peer are measured again. The mock used {bench.mock_load():.2f} ms of CPU a call.",
        table(["", "wall s", "range", "CPU s"], rows),
        targets([(f"against the fastest of {len(peers)} peers", wall[_PLANACT], wall.get(fastest), 0.5)]),
    ]


def _peers(bench, names):
    started = {name: bench.peer(_PEERS[name], f"{_PEERS[name]}_agent") for name in names}
    return {name: partial(_trial, bench, process) for name, process in started.items() if process}


def _trial(bench, process, agents, length, milliseconds=0, *, together=False, durable=False, **options):
    options |= {"db": bench.new_database()} if durable else {}
    options |= {"concurrency": agents if together else 16} if "effect" in options else {}
    with bench.endpoint(length, milliseconds, expected=(agents + 1) * length) as url:  # one more agent warms up
        return process.ask("agents", url=url, count=agents, turns=length, together=together, options=options)
