"""What a job over many rows costs, beside LOTUS, DocETL and fenic, on a mock that answers from gold."""

import csv
import json
import subprocess
import sys
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from pathlib import Path

from benchmarks import row_data
from benchmarks.contestants.work import bytes_on_disk
from benchmarks.gold_mock import FAULTS
from benchmarks.harness import Process, TrialError, fetch
from benchmarks.report import progress, table, targets
from benchmarks.simulation import LATENCY, SLOTS

_ROOT = Path(__file__).parent.parent
_LABELS = 10
_ENOUGH_FOR_A_TRIAL = 128
_PACK = 40  # the most that planact puts in one
_METHOD = (
    "A mock on loopback answers from gold, and counts for all alike: a token is 4 characters of the JSON of a "
    "request's messages, tools and answer schema, or of its reply. planact's plans are written beforehand."
)


@dataclass(frozen=True)
class Way:
    peer: str | None
    options: dict = field(default_factory=dict)


_PLANACT, _UNPACKED = "planact", "planact, `pack=1, reuse=False`"
_LOTUS, _DOCETL_PACKED = "LOTUS, cache on", f"DocETL, packs of {_PACK} by hand"
_WAYS = {
    _PLANACT: Way(None),
    _UNPACKED: Way(None, {"pack": 1, "reuse": False}),
    "LOTUS": Way("lotus"),
    _LOTUS: Way("lotus", {"cache": True}),
    "DocETL": Way("docetl"),
    _DOCETL_PACKED: Way("docetl", {"pack": _PACK}),
    "fenic": Way("fenic"),
    "fenic, cache on": Way("fenic", {"cache": True}),
}


class Mock:
    def __init__(self, bench, **gold):
        (path := bench.new_folder() / "gold.json").write_text(json.dumps(gold))
        port = bench.enter_context(Process(sys.executable, "gold_mock", [str(path)], bench.environment)).receive()
        self._root = f"http://127.0.0.1:{port}"

    def url(self, manner="instant"):
        return f"{self._root}/{manner}/v1"

    def tally(self):
        """Since it was last asked for."""
        counts = fetch(f"{self._root}/tally")
        return counts | {"tokens": counts["prompt"] + counts["reply"]}


class Labelling:
    """Texts of Banking77's commonest labels, a fifth of them repeats, and a twentieth more for the next day."""

    def __init__(self, bench):
        self._bench, self._gold = bench, row_data.banking(bench.data("banking77"), _LABELS)
        self._mock, self.labels = Mock(bench, labels=self._gold), sorted(set(self._gold.values()))
        texts, count = list(self._gold), bench.size(2_000, 200)
        self.texts, self._warm_up = row_data.with_repeats(texts, count), texts[-3:]
        self.other_texts = [f"Ticket {number}. {text}" for number, text in enumerate(texts[:_ENOUGH_FOR_A_TRIAL])]
        self.more_texts = self.texts + texts[len(set(self.texts)) :][: count // 20]

    def trial(self, name, manner="instant", texts=None, folder=None, *, after=None, may_err=False):
        """In a new process, whose caches are in the folder, `after` an unmeasured job. None for a peer left out."""
        way, texts, folder = _WAYS[name], texts or self.texts, folder or self._bench.new_folder()
        if (process := _contestant(self._bench, way.peer)) is None:
            return None
        progress(f"{name}: {len(texts):,} texts, {manner}")
        with process:
            label = partial(process.ask, "label", url=self._mock.url(manner), folder=str(folder), labels=self.labels)
            label(texts=after or self._warm_up, **way.options)
            self._mock.tally()
            measured = label(texts=texts, **way.options)
        wrong = sum(answer != self._gold[text] for text, answer in zip(texts, measured.pop("answers"), strict=True))
        if wrong and not may_err:
            raise TrialError(f"{name} got {wrong:,} labels wrong.")
        return measured | self._mock.tally() | {"wrong": wrong}


def labelling(bench):
    job, first, second = Labelling(bench), {}, {}
    for name in _WAYS:
        folder = bench.new_folder()
        if measured := job.trial(name, folder=folder):
            first[name], second[name] = measured, job.trial(name, texts=job.more_texts, folder=folder)
    counts = ("requests", "prompt", "reply", "tokens")
    rows = [[name, *map(first[name].get, counts), second[name]["requests"], second[name]["tokens"]] for name in first]
    ours, lotus = first[_PLANACT], first.get(_LOTUS, {})
    return [
        f"{len(job.texts):,} texts of Banking77 (Casanueva et al. 2020), of which {len(set(job.texts)):,} are "
        f"distinct, each get one of {len(job.labels)} labels. Then a new process labels them again, with "
        f"{len(job.more_texts) - len(job.texts)} more. Every label was right. {_METHOD}",
        table(["", "requests", "prompt", "reply", "tokens", "again: requests", "tokens"], rows),
        targets(
            [
                ("requests, against 120", ours["requests"], 120, 1),
                ("tokens, against LOTUS's", ours["tokens"], lotus.get("tokens"), 1 / 5),
                ("requests the second time, against 20", second[_PLANACT]["requests"], 20, 1),
            ]
        ),
    ]


def latency(bench):
    job = Labelling(bench)
    names = [name for name in _WAYS if not _WAYS[name].options.get("cache")]  # A cache saves nothing the first time.
    took = {name: measured for name in names if (measured := job.trial(name, "slow"))}
    took["planact, once it knows the size of its packs"] = job.trial(_PLANACT, "slow", after=job.other_texts)
    rows = [
        [name, each["wall"], took[_UNPACKED]["wall"] / each["wall"], each["requests"], *_seconds_at_model(each)]
        for name, each in took.items()
    ]
    return [
        f"The first labelling again, in real time. A call takes {LATENCY['call']} s, plus "
        f"{LATENCY['prompt token'] * 1000:g} ms a prompt token and {LATENCY['reply token'] * 1000:g} ms a reply token, "
        f"and the mock serves {SLOTS} at once. The last columns are the model's time, shared among those slots.",
        table(["", "seconds", "times sooner", "requests", "s: fixed", "prompts", "replies"], rows),
        targets([("time, against `pack=1, reuse=False`", took[_PLANACT]["wall"], took[_UNPACKED]["wall"], 1 / 4)]),
    ]


def _seconds_at_model(counts):
    parts = (("requests", "call"), ("prompt", "prompt token"), ("reply", "reply token"))
    return [counts[counted] * LATENCY[price] / SLOTS for counted, price in parts]


def cpu(bench):
    job = Labelling(bench)
    trials = {name: partial(job.trial, name) for name in _WAYS}
    samples = {name: each for name, each in bench.interleaved(trials, 1).items() if each[0]}
    peers = [name for name in samples if _WAYS[name].peer]
    fastest = min(peers, key=lambda name: samples[name].median("cpu"), default=None)
    if not bench.quick:
        for name, more in bench.interleaved({name: trials[name] for name in (_PLANACT, fastest) if name}, 4).items():
            samples[name] += more
    factor = 1000 / len(job.texts)
    spent = {name: factor * each.median("cpu") for name, each in samples.items()}
    return [
        "The first labelling again. It is the CPU time of all threads, after a job of three texts has done the "
        "imports. planact journals to a SQLite file. After the first round, only planact and the fastest peer are "
        "measured again.",
        table(
            ["", "CPU ms an item", "range"], [[name, spent[name], samples[name].span("cpu", factor)] for name in spent]
        ),
        targets(
            [(f"against the fastest of the peers' {len(peers)} ways", spent[_PLANACT], spent.get(fastest), 1 / 10)]
        ),
    ]


def faults(bench):
    job, rows = Labelling(bench), []
    for fault in FAULTS:
        ours, theirs = job.trial(_PLANACT, fault), job.trial(_DOCETL_PACKED, fault, may_err=True) or {}
        rows.append(
            [fault.replace("-", " "), ours["wrong"], ours["requests"], theirs.get("wrong"), theirs.get("requests")]
        )
    return [
        f"The first labelling again, of {len(job.texts):,} texts, with one fault in a third of the replies to packs. "
        "DocETL's replies have no ids, so the faults that change only ids do not touch it. A wrong row of planact's "
        "would fail this benchmark.",
        table(["the mock", "planact: wrong rows", "requests", f"{_DOCETL_PACKED}: wrong rows", "requests"], rows),
    ]


def matching(bench):
    ours, theirs, pairs = row_data.products(bench.data("abt_buy"))
    our, their = ({row["id"]: row for row in rows} for rows in (ours, theirs))
    matches = [(our[own], their[other]) for own, other in pairs]
    mock, ours, took = Mock(bench, matches=matches), ours[:: bench.size(1, 20)], {}
    for name, peer in ((_PLANACT, None), ("fenic, five nearest", "fenic")):
        if process := _contestant(bench, peer):
            found = process.ask("match", url=mock.url(), folder=str(bench.new_folder()), ours=ours, theirs=theirs)
            took[name] = mock.tally() | {
                "matched": len({own for own, other in found["pairs"] if (own, other) in pairs})
            }
    columns = ("requests", "tokens", "embedded", "matched")
    planact, fenic = took[_PLANACT], took.get("fenic, five nearest", {})
    return [
        f"Each of {len(ours):,} products of Abt-Buy (Köpcke et al. 2010) is looked for by its name among the other "
        f"shop's {len(theirs):,}. planact uses `choose_from`. fenic embeds the names, in requests that are not "
        "counted, and judges each of the nearest pairs. "
        "The mock's embeddings are the TF-IDF of trigrams, so real ones may find more or fewer. It picks the "
        f"true match whenever that is shown. {_METHOD}",
        table(
            ["", "requests", "tokens", "tokens embedded", "items shown their match", "%"],
            [[name, *map(each.get, columns), 100 * each["matched"] / len(ours)] for name, each in took.items()],
        ),
        targets(
            [
                ("items not shown their match, against all", len(ours) - planact["matched"], len(ours), 0.02),
                ("tokens, against fenic's", planact["tokens"], fenic.get("tokens"), 1 / 2),
            ]
        ),
    ]


def million(bench):
    gold, sizes = row_data.banking(bench.data("banking77"), _LABELS), bench.size((10_000, 1_000_000), (400, 2_000))
    mock = Mock(bench, labels=gold)
    (small, small_peak), (large, large_peak) = (killed_once(bench, mock, gold, size) for size in sizes)
    return [
        "Distinct rows are read from a CSV file, labelled, and saved to another, with `Limits(fan_out=1_000_000)`. The "
        "process is killed half way, and a new one resumes the run. Every label was right. For one row, and in all:",
        table(
            ["rows", *small, "peak GB"],
            [[sizes[0], *small.values(), small_peak / 10**9], [sizes[1], *large.values(), large_peak / 10**9]],
        ),
        targets(
            [
                ("peak memory, against 2 GB", large_peak, 2 * 10**9, 1),
                *((f"{name}, in the larger job", large[name], small[name], 1.3) for name in small),
            ]
        ),
    ]


def killed_once(bench, mock, gold, size):
    """What a row costs, and the larger of the two processes' peaks of memory."""
    progress(f"million: {size:,} rows")
    folder = bench.new_folder()

    def tickets(count):
        return ((f"Ticket {number}. {text}", gold[text]) for number, text in zip(range(count), cycle(gold)))

    (folder / "labels.json").write_text(json.dumps(sorted(set(gold.values()))))
    for name, count in (("one.csv", 1), ("rows.csv", size)):
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerow(["text"])
            csv.writer(file).writerows([text] for text, _ in tickets(count))
    command = [sys.executable, "-m", "benchmarks.contestants.planact_million", mock.url(), folder]
    ends = [
        subprocess.run([*command, str(kill_at)], stdout=subprocess.PIPE, env=bench.environment, cwd=_ROOT)
        for kill_at in (_PACK + size // _PACK // 2, 0)  # A sample of a pack's size is first asked for item by item.
    ]
    if [end.returncode for end in ends] != [-9, 0]:
        raise TrialError(f"the two processes ended with {[end.returncode for end in ends]}.")
    with (folder / "labelled.csv").open(encoding="utf-8-sig", newline="") as file:
        saved = ((row["text"], row["label"]) for row in csv.DictReader(file))
        if wrong := sum(row != ticket for row, ticket in zip(saved, tickets(size), strict=True)):
            raise TrialError(f"{wrong:,} of {size:,} rows are wrong.")
    killed, resumed = (json.loads(end.stdout) for end in ends)
    costs = {
        "CPU ms": 1000 * (killed["cpu"] + resumed["cpu"]) / size,
        "tokens": mock.tally()["tokens"] / size,
        "kB on disk": bytes_on_disk(folder / "runs.db") / 1000 / size,
    }
    return costs, max(killed["memory"], resumed["memory"])


def _contestant(bench, peer):
    return bench.peer(peer, f"{peer}_rows") if peer else bench.contestant("planact_rows")
