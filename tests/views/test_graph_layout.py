import random
import sys

import pytest

from planact.views.html.graph_layout import draw
from support.jobs import plan, work


@pytest.mark.parametrize("size", [1, 12, 200])
@pytest.mark.parametrize("has_extra", [True, False])
def test_every_task_has_its_own_place_and_every_edge_is_drawn_with_or_without_the_extra(size, has_extra, monkeypatch):
    if not has_extra:
        monkeypatch.setitem(sys.modules, "fast_sugiyama", None)
    rng = random.Random(size)
    drawn = plan(*(work(f"t{n}", *(f"t{m}" for m in range(n) if rng.random() < 2 / n)) for n in range(size)))
    picture = draw(tuple((task.id, tuple(task.after)) for task in drawn.tasks))
    assert len(set(picture.centres.values())) == size
    assert all(0 < x < picture.width and 0 < y < picture.height for x, y in picture.centres.values())
    assert {(edge.source, edge.target) for edge in picture.edges} == set(drawn.graph().edges)
