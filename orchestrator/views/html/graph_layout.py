"""A plan as a picture. fast-sugiyama, or else networkx, puts the tasks in layers; here they are fitted to the page."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from itertools import accumulate, pairwise, takewhile

import networkx

MOST_TASKS = 5_000
MOST_EDGES = 30_000
CARD = (184, 58)
PILL = (96, 32)

_PAGE = 1_080
_WIDEST = 1_400  # a wider picture runs down the page, if that makes it narrower
_CARDS = 40  # beyond this many, a task is a dot
_BENDS = 40  # beyond this many, steering edges around the cards only spreads the picture out
_MARGIN = 18
_GAP = 36
_SPACING = 100  # between neighbours, in the library's units
_DOT = 9
_LABELS = 190

Point = tuple[float, float]
Links = list[tuple[int, int]]


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    path: str


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    centres: dict[str, Point]
    edges: list[Edge]
    dots: bool = False
    labels: list[tuple[float, str, int]] = field(default_factory=list)
    """For each layer of dots: its height on the page, what its ids start with, and how many they are."""


@lru_cache(maxsize=16)  # a live run is shown many times a second, and its shape seldom changes
def draw(nodes: tuple[tuple[str, tuple[str, ...]], ...], pills: frozenset[str] = frozenset()) -> Drawing | None:
    """Each node is its name and those that it follows. None if there are too many to be worth drawing."""
    names = [name for name, _ in nodes]
    numbers = {name: number for number, name in enumerate(names)}
    links = [(numbers[before], numbers[name]) for name, after in nodes for before in dict.fromkeys(after)]
    if not 0 < len(names) <= MOST_TASKS or len(links) > MOST_EDGES:
        return None
    graph = networkx.DiGraph(links)
    graph.add_nodes_from(numbers.values())
    depths = {node: depth for depth, layer in enumerate(networkx.topological_generations(graph)) for node in layer}
    bends = {(source, target): depths[target] - depths[source] - 1 for source, target in links}
    # The library spends a node on each layer that an edge crosses, which in a deep plan would be quadratic.
    as_cards = len(names) - len(pills) <= _CARDS
    steered = as_cards and sum(bends.values()) <= _BENDS
    if find_spec("fast_sugiyama"):
        places, routes = _layers(len(names), [link for link in links if steered or not bends[link]], tidy=steered)
        routes += [list(link) for link in links if bends[link] and not steered]
    else:
        places, routes = _plain_layers(depths, links), [list(link) for link in links]
    return _as_cards(names, places, routes, pills) if as_cards else _as_dots(names, places, routes)


def _layers(count: int, links: Links, *, tidy: bool) -> tuple[dict[int, Point], list[list[int]]]:
    """Each node's layer and its place across it, and each edge's nodes. Those past `count` are bends in edges."""
    from fast_sugiyama import from_edges

    root = count  # an unseen parent of all first tasks makes the graph one piece
    waiting = {target for _, target in links}
    ties = [(root, number) for number in range(count) if number not in waiting]
    [(positions, _, _, pieces)] = from_edges(
        links + ties, vertex_spacing=_SPACING, dummy_vertices=True, ranking_type="up", transpose=tidy
    )
    found = {int(node): point for node, point in positions}
    top = found.pop(root)[1]
    left, right = min(x for x, _ in found.values()), max(x for x, _ in found.values())
    middle, centre = (count - 1) / 2, (left + right) / 2
    backwards = sum((number - middle) * (found[number][0] - centre) for number in range(count)) < 0
    places = {
        node: (round(abs(top - y) / _SPACING) - 1.0, (right - x if backwards else x - left) / _SPACING)
        for node, (x, y) in found.items()
    }
    steps = [(int(source), int(target)) for source, target in pieces or ()]
    onward = {source: target for source, target in steps if source > root}
    routes = [[source, target] for source, target in steps if source < root]
    for route in routes:
        while route[-1] > root:
            route.append(onward[route[-1]])
    return places, routes


def _plain_layers(depths: dict[int, int], links: Links) -> dict[int, Point]:
    """Without the `layout` extra: each layer centred, and its tasks in the order of those that they wait for."""
    layers, parents = defaultdict(list), defaultdict(list)
    for node in sorted(depths):
        layers[depths[node]].append(node)
    for source, target in links:
        parents[target].append(source)
    widest = max(map(len, layers.values()))
    places: dict[int, Point] = {}
    for depth, nodes in sorted(layers.items()):
        nodes.sort(key=lambda node: sum(places[parent][1] for parent in parents[node]) / (len(parents[node]) or 1))
        places |= {node: (depth, position + (widest - len(nodes)) / 2) for position, node in enumerate(nodes)}
    return places


def _as_cards(names: list[str], places: dict[int, Point], routes: list[list[int]], pills: frozenset[str]) -> Drawing:
    depth, breadth = (int(max(place[axis] for place in places.values())) + 1 for axis in (0, 1))
    with_cards = {places[node][0] for node, name in enumerate(names) if name not in pills}
    sizes = [CARD if layer in with_cards else PILL for layer in range(depth)]
    width = sum(width + _GAP for width, _ in sizes)
    downward = width > max(_WIDEST, breadth * (CARD[0] + _GAP))
    gap, across = (30, CARD[0] + 22) if downward else (_GAP if width > _PAGE * 0.8 else _GAP + 22, CARD[1] + 20)
    starts = [0, *accumulate(size[downward] + gap for size in sizes)]

    def centre(node: int, side: int = 0) -> Point:
        """Or, with a `side` of -1 or 1, where edges come in or go out."""
        layer = int(places[node][0])
        size = PILL if node < len(names) and names[node] in pills else sizes[layer]
        forward = _MARGIN + starts[layer] + (sizes[layer][downward] + side * size[downward]) / 2
        sideways = _MARGIN + places[node][1] * across + CARD[not downward] / 2
        return (sideways, forward) if downward else (forward, sideways)

    edges = []
    for route in routes:
        points = [centre(node, side) for node in route for side in (-1, 1)][1:-1]
        edges.append(Edge(names[route[0]], names[route[-1]], _curve(points, downward=downward)))
    length = starts[-1] - gap + 2 * _MARGIN
    span = max(sideways for _, sideways in places.values()) * across + CARD[not downward] + 2 * _MARGIN
    in_reading_order = sorted(range(len(names)), key=places.__getitem__)  # which the arrow keys follow
    centres = {names[node]: centre(node) for node in in_reading_order}
    return Drawing(span if downward else length, length if downward else span, centres, edges)


def _as_dots(names: list[str], places: dict[int, Point], routes: list[list[int]]) -> Drawing:
    """Top to bottom, squeezed to the page's width. Dots that would touch move down, so a crowded layer is a band."""
    breadth = max(across for _, across in places.values())
    room = _PAGE - _LABELS - 2 * _MARGIN
    scale = min(room / (breadth or 1), 60)
    left = _LABELS + _MARGIN + (room - scale * breadth) / 2
    layers = defaultdict(list)
    for node in sorted(places, key=places.__getitem__):
        layers[places[node][0]].append(node)
    gap = min(max(480 / len(layers), 18), 90)
    centres: dict[str, Point] = {}
    labels, top = [], float(_MARGIN)
    for nodes in layers.values():
        rows: list[float] = []  # where the last dot of each is
        for node in nodes:
            x = left + places[node][1] * scale
            row = next((row for row, last in enumerate(rows) if x - last >= _DOT - 1.5), len(rows))
            rows[row : row + 1] = [x]
            centres[names[node]] = (round(x, 1), round(top + row * _DOT, 1))
        band = (len(rows) - 1) * _DOT
        labels.append((top + band / 2, _family([names[node] for node in nodes]), len(nodes)))
        top += band + gap
    ends = [(names[source], names[target]) for source, target in routes]
    edges = [Edge(a, b, _curve([centres[a], centres[b]], downward=True)) for a, b in ends]
    return Drawing(_PAGE, math.ceil(top - gap + _MARGIN), centres, edges, True, labels)


def _family(names: list[str]) -> str:
    """What a layer's ids have in common, up to any serial number."""
    stems = [re.split(r"[_\-.:][A-Z]{0,3}\d", name)[0] for name in names]
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*stems, strict=False))
    return "".join(letters[0] for letters in alike).rstrip("_-.:")


def _curve(points: list[Point], *, downward: bool) -> str:
    path = "M{:.0f} {:.0f}".format(*points[0])
    for (x1, y1), (x2, y2) in pairwise(points):
        x, y = (x1 + x2) / 2, (y1 + y2) / 2
        path += "C{:.0f} {:.0f} {:.0f} {:.0f} {:.0f} {:.0f}".format(
            *((x1, y, x2, y) if downward else (x, y1, x, y2)), x2, y2
        )
    return path
