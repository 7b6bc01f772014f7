"""How many of a question's supporting paragraphs one search finds, with all paragraphs pooled into one folder.

    python benchmarks/recall.py DATA/multihop/questions.jsonl

The paragraphs go through the researcher's own index. Hybrid search needs the `embeddings` extra.
"""

import json
import re
import sys
import tempfile
from pathlib import Path
from statistics import mean

import anyio

from planact import Orchestrator, Plan, Task
from planact.roles import LocalEmbedder, researcher

DEPTHS = (2, 5, 10)


def pool(questions, folder):
    """One file for each title. Returns the title of each file."""
    paragraphs = {title: " ".join(sentences) for question in questions for title, sentences in question["context"]}
    titles = {}
    for number, (title, text) in enumerate(paragraphs.items()):
        name = re.sub(r"\W+", " ", title).strip()[:80] + ".md"
        name = f"{number} {name}" if name in titles else name
        (folder / name).write_text(f"# {title}\n\n{text}", encoding="utf-8")
        titles[name] = title
    return titles


def searches(questions):
    """Each is a query and the titles it should find: the whole question, and each hop as an agent would ask it."""
    whole = [(question["question"], {title for title, _ in question["supporting_facts"]}) for question in questions]
    hops = [
        (f"{subject} {relation}", {title})
        for question, (_, titles) in zip(questions, whole, strict=True)
        for subject, relation, _ in question["evidences"]
        for title in titles
        if title.split(" (")[0].casefold() == subject.split(" (")[0].casefold()
    ]
    return {"whole question": whole, "one hop": hops}


async def found_by(orchestrator, query):
    task = Task(id="search", tool="search_documents", arguments={"query": query, "limit": max(DEPTHS)})
    result = await orchestrator.run("Search.", plan=Plan(tasks=[task]), reflect=False)
    return [passage["source"] for passage in result.output]


async def main(path):
    questions = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "paragraphs")
        folder.mkdir()
        titles = pool(questions, folder)
        print(f"{len(questions)} questions, {len(titles):,} paragraphs\n")
        print("| query | search | " + " | ".join(f"recall@{depth}" for depth in DEPTHS) + " |")
        print("|---" * (2 + len(DEPTHS)) + "|")
        for method, embedder in (("full-text", None), ("hybrid", LocalEmbedder())):
            role = researcher(folder, embedder=embedder, cache_dir=scratch)
            async with Orchestrator(roles=[role], db=Path(scratch, "runs.db")) as orchestrator:
                for kind, cases in searches(questions).items():
                    found = [[titles[name] for name in await found_by(orchestrator, query)] for query, _ in cases]
                    pairs = [(ranked, wanted) for ranked, (_, wanted) in zip(found, cases, strict=True)]
                    recalls = (mean(len(want & {*got[:depth]}) / len(want) for got, want in pairs) for depth in DEPTHS)
                    print(f"| {kind} ({len(cases)}) | {method} | " + " | ".join(f"{r:.3f}" for r in recalls) + " |")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    anyio.run(main, Path(sys.argv[1]))
