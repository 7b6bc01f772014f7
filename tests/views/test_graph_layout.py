import random

import pytest

from planact.views.html.graph_layout import CARD, draw
from support.jobs import plan, work


@pytest.mark.parametrize("size", [1, 12, 200])
def test_every_task_has_its_own_place_and_every_edge_is_drawn(size):
    rng = random.Random(size)
    drawn = plan(*(work(f"t{n}", *(f"t{m}" for m in range(n) if rng.random() < 2 / n)) for n in range(size)))
    picture = draw(tuple((task.id, tuple(task.after)) for task in drawn.tasks))
    assert len(set(picture.centres.values())) == size
    assert all(0 < x < picture.width and 0 < y < picture.height for x, y in picture.centres.values())
    assert {(edge.source, edge.target) for edge in picture.edges} == set(drawn.graph().edges)


def test_an_edge_that_skips_a_layer_goes_around_the_card_between():
    picture = draw((("a", ()), ("b", ("a",)), ("c", ("a", "b"))))
    (skipping,) = [edge.path for edge in picture.edges if (edge.source, edge.target) == ("a", "c")]
    height_beside_b = float(skipping.split("C")[2].split()[-1])
    assert abs(height_beside_b - picture.centres["b"][1]) > CARD[1] / 2
