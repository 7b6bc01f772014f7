"""The public data of the jobs over rows, with its gold answers."""

import csv
import random
from collections import Counter

_SEED = 7


def banking(folder, labels=None):
    """Banking77 (Casanueva et al. 2020): each text with its label, shuffled. `labels` keeps the commonest."""
    rows = _rows(folder / "train.csv", "utf-8")
    kept = dict(Counter(row["category"] for row in rows).most_common(labels))
    pairs = [(" ".join(row["text"].split()), row["category"]) for row in rows if row["category"] in kept]
    random.Random(_SEED).shuffle(pairs)
    return dict(pairs)


def with_repeats(texts, count):
    """`count` texts, in no order, of which a fifth are repeats."""
    chance, distinct = random.Random(_SEED), texts[: count * 4 // 5]
    return chance.sample([*distinct, *chance.choices(distinct, k=count - len(distinct))], count)


def products(folder):
    """Abt-Buy (Köpcke et al. 2010): the ids and names in each shop, and the pairs of ids that match."""
    abt, buy = (
        [{"id": int(row["id"]), "name": " ".join(row["name"].split())} for row in _rows(folder / name, "latin-1")]
        for name in ("Abt.csv", "Buy.csv")
    )
    pairs = _rows(folder / "abt_buy_perfectMapping.csv", "utf-8")
    return abt, buy, {(int(row["idAbt"]), int(row["idBuy"])) for row in pairs}


def _rows(path, encoding):
    with path.open(encoding=encoding, newline="") as lines:
        return list(csv.DictReader(lines))
