"""A plan as a picture. networkx puts the tasks in layers; here they are fitted to the page."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise, takewhile
from statistics import fmean

import networkx

MOST_TASKS = 5_000
MOST_EDGES = 30_000
CARD = (184, 58)
PILL = (96, 32)

_PAGE = 1_080
_WIDEST = 1_400  # a wider picture runs down the page, if that makes it narrower
_CARDS = 40  # beyond this many, a task is a dot
_BENDS = 40
_MARGIN = 18
_GAP = 36
_DOT = 9
_LABELS = 190

Point = tuple[float, float]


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
    as_cards = len(names) - len(pills) <= _CARDS
    # Steering an edge around the cards takes a place in each layer that it crosses, and many would spread them out.
    steered = as_cards and sum(bends.values()) <= _BENDS
    routes = []
    for source, target in links:
        crossed = range(depths[source] + 1, depths[target]) if steered else ()
        places_taken = {len(depths) + offset: depth for offset, depth in enumerate(crossed)}
        depths |= places_taken
        routes.append([source, *places_taken, target])
    places = _places(depths, routes)
    return _as_cards(names, places, routes, pills) if as_cards else _as_dots(names, places, routes)


def _places(depths: dict[int, int], routes: list[list[int]]) -> dict[int, Point]:
    """Each node's layer and its place across it. The nodes past the tasks are bends in edges.

    Each layer is centred, and put in the order of its neighbours' mean places, which uncrosses most edges.
    """
    layers, parents, children = defaultdict(list), defaultdict(list), defaultdict(list)
    for node in sorted(depths):
        layers[depths[node]].append(node)
    for source, target in (pair for route in routes for pair in pairwise(route)):
        parents[target].append(source)
        children[source].append(target)
    widest = max(map(len, layers.values()))
    across: dict[int, float] = {}

    def spread(nodes: list[int]) -> None:
        across.update({node: position + (widest - len(nodes)) / 2 for position, node in enumerate(nodes)})

    forwards = [layers[depth] for depth in sorted(layers)]
    for nodes in forwards:
        spread(nodes)
    for sweep, neighbours in ((forwards, parents), (forwards[::-1], children), (forwards, parents)):
        for nodes in sweep:
            means = {node: fmean(across[other] for other in neighbours[node] or [node]) for node in nodes}
            nodes.sort(key=means.__getitem__)
            spread(nodes)
    return {node: (depths[node], across[node]) for node in depths}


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
