"""Time and losses of `identify` by shortlist, with real eyes among a million generated templates.

    python benchmarks/shortlist.py

It takes 7 GB of memory and 2 GB of disk.
"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer
from eyes import near_infrared_sets
from look_alikes import look_alikes
from timing import TIMES, milliseconds, process, publish

import keras_iris
from keras_iris import Gallery, Template
from keras_iris.console import track
from keras_iris.datasets import Dataset
from keras_iris.datasets.sample import eye_name
from keras_iris.evaluation.recognition import BEYOND_CHANCE
from keras_iris.evaluation.tables import Panel
from keras_iris.gallery import Enrolment
from keras_iris.gallery.gallery import LARGE
from keras_iris.index.shortlist import SHARE, Shortlist
from keras_iris.matching.stack import Stack, distances

ENCODER = keras_iris.load_encoder()
SAME_EYE = ENCODER.threshold(BEYOND_CHANCE).distance
RATES = 0.5, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6


class Probe(NamedTuple):
    """`mate` is the place of its eye's one enrolled template."""

    data: str
    path: Path
    template: Template | None
    mate: int


def divide(sets: Sequence[Dataset], split: str) -> tuple[list[Template], list[Probe], list[Stack], list[str]]:
    """The first template of each eye in `split`; its other images; each set's templates of the earlier splits; and the
    eyes left out of those because they are eyes of `split` under another name."""
    enrolled: list[Template] = []
    probes, others, repeats = [], [], []
    for data in sets:
        places: dict[tuple[str, str], int] = {}
        samples = data.split(split)
        for sample, result in zip(samples, keras_iris.encode_all(x.path for x in samples), strict=True):
            template, eye = result if isinstance(result, Template) else None, (sample.subject, sample.side)
            if template and eye not in places:
                places[eye] = len(enrolled)
                enrolled.append(template)
            else:
                probes.append(Probe(data.name, sample.path, template, places.get(eye, -1)))
        earlier = [x for x in data.samples if x.split not in (split, "test")]
        results = keras_iris.encode_all(x.path for x in earlier)
        names = np.array([f"{data.name} {eye_name(x.subject, x.side)}" for x in earlier])
        close = keras_iris.compare_all(results, [enrolled[i] for i in places.values()]) < SAME_EYE
        repeats += sorted(name for name, count in Counter(names[close.any(axis=1)]).items() if count > 1)
        strangers = (x for x, name in zip(results, names, strict=True) if name not in repeats)
        others.append(Stack.of([x for x in strangers if isinstance(x, Template)], ENCODER))
    return enrolled, probes, others, repeats


def joined(stacks: Sequence[Stack]) -> Stack:
    arrays = zip(*((x.packed, x.redundancy, x.roll_deg, x.overlay_fraction) for x in stacks), strict=True)
    return Stack(ENCODER, *map(np.concatenate, arrays))


def sketched(stack: Stack) -> Shortlist:
    sketches = Shortlist(ENCODER, len(stack))
    sketches.update(stack)
    return sketches


def realism(probes: Stack, real: Stack, generated: Stack) -> Panel:
    random = replace(real, packed=np.random.default_rng(0).integers(0, 256, real.packed.shape, np.uint8))
    random.packed[:, 1] = real.packed[:, 1]
    random.packed[:, 0] &= real.packed[:, 1]
    rows, edges = [], None
    for name, stack in {"Real": real, "Generated": generated, "Random bits": random}.items():
        sketches = sketched(stack)
        scores = np.array([sketches.scores(probes[i : i + 1], len(stack)) for i in range(len(probes))])
        edges = np.quantile(scores, 1 - SHARE, axis=1, keepdims=True) if edges is None else edges
        quantiles = (f"{x:.4f}" for x in np.quantile(distances(probes, stack), RATES))
        rows.append([name, *quantiles, f"{100 * (scores >= edges).mean():.2f}"])
    headers = [
        "Strangers",
        *(f"Distance\nat {rate:g}" for rate in RATES),
        "Sketches that would make\na real shortlist (%)",
    ]
    return Panel(f"How near strangers come, in {len(probes):,} × {len(real):,} pairs of each kind", headers, rows, 1)


def outcomes(probes: Sequence[Probe], stack: Stack, limit: float, size: int | None = None) -> np.ndarray:
    """Whether each probe's mate is listed, is first, is first only in full, matches, and matches only in full.

    Every template is compared only where the shortlist fails, since nothing can be lost elsewhere.
    """
    sketches, results = sketched(stack), np.zeros((len(probes), 5), bool)
    for result, probe in zip(results, track(probes, f"Searching {len(stack):,}"), strict=True):
        if probe.template is None or probe.mate < 0:
            continue
        one = Stack.of([probe.template], ENCODER)
        places = sketches.candidates(one, len(stack), size)
        listed, first = probe.mate in places, places[distances(one, stack[places]).argmin()] == probe.mate
        matches = distances(one, stack[probe.mate : probe.mate + 1]).item() < limit
        lost = not listed and distances(one, stack).argmin() == probe.mate
        result[:] = listed, first, lost, matches and listed, matches and not listed
    return results


def loss_rows(name: str, probes: Sequence[Probe], results: np.ndarray) -> list[list[str]]:
    sets = np.array([probe.data for probe in probes])
    parts = {data: results[sets == data] for data in dict.fromkeys(sets)} | {"all": results}
    return [
        [name, data, f"{len(part):,}", *(f"{x.sum():,} ({100 * x.mean():.2f}%)" for x in part.T)]
        for data, part in parts.items()
    ]


def time_row(gallery: Gallery, probes: Sequence[Probe]) -> list[str]:
    some = [x for x in probes if x.template][:: -(-len(probes) // 100)]
    templates: list = [x.template for x in some]
    calls = [(gallery.identify, templates), (gallery.identify, [x.path for x in some])]
    full = milliseconds(partial(gallery.identify, shortlist=False), templates[:5])[0]
    whole = process("-m", "keras_iris", "identify", gallery.path, some[0].path, BENCHMARK_EXIT="1")  # may not match
    return [f"{len(gallery):,}", *milliseconds(*calls[0]), milliseconds(*calls[1])[0], full, *whole]


def main(
    count: Annotated[int, typer.Option(help="Templates in the gallery.")] = 1_000_000,
    split: Annotated[str, typer.Option(help="Of the real eyes: test or val.")] = "test",
) -> None:
    with tempfile.TemporaryDirectory() as name, Gallery(Path(name) / "people.db", create=True) as gallery:
        enrolled, probes, cameras, repeats = divide(near_infrared_sets(Path(name)), split)
        mates, real = Stack.of(enrolled, ENCODER), joined(cameras)
        crowd = joined([mates, *look_alikes(cameras, count - len(mates))])
        encoded = Stack.of([x.template for x in probes if x.template], ENCODER)
        panels = [realism(encoded, real, crowd[len(mates) :][: len(real)])]

        times, filled, rows = [], 0, []
        for size in sorted({min(count, x) for x in (LARGE, 100_000, count)}):
            for start in track(range(filled, size, 8192), "Enrolling"):
                places = range(start, min(start + 8192, size))
                templates = (Template(ENCODER, crowd.packed[i], float(crowd.redundancy[i])) for i in places)
                gallery.add(Enrolment(template, str(i)) for i, template in zip(places, templates, strict=True))
            times.append(time_row(gallery, probes))
            filled, limit = size, gallery.threshold().distance
            every = loss_rows(f"{size:,}", probes, outcomes(probes, crowd[:size], limit))
            rows += every if size == count else every[-1:]
        answers = (gallery.identify(probe.template) for probe in probes if probe.template)
        found = [any(int(match.subject) >= len(mates) for match in matches) for matches in answers]

    alone = joined([mates, real])
    short = max(1, round(SHARE * len(alone)))
    rows += loss_rows(f"{len(alone):,} real, {short} listed", probes, outcomes(probes, alone, limit, short))
    headers = ["Templates", "Data", "Probes", "Mate listed", "Rank-1", "Rank-1 lost", "Matched", "Matches lost"]
    panels.insert(0, Panel("What the shortlist loses against comparing every template", headers, rows))
    headers = ["Templates", *TIMES, "From a file (ms)", "In full (ms)", "keras-iris identify (s)", "Its memory (MB)"]
    panels.insert(0, Panel("Gallery.identify, from a template to its matches", headers, times, 0))
    notes = [
        f"Each eye of the {split} split has its first image enrolled, and the others are probes. A probe with no "
        "template stays in the count. Lost is what the full comparison gets right and the shortlist does not.",
        "Generated templates are spliced from two arcs of real ones of the earlier splits. Random bits have real "
        "masks.",
        f"Left out of the strangers, as enrolled eyes under another name: {', '.join(repeats) or 'none'}.",
        f"Matches are at the default threshold of the gallery's size. In the largest, {sum(found)} of "
        f"{len(found):,} probes matched a generated template; the stated rate allows {len(found) / 1000:.1f}.",
        f"Among real eyes alone, the list is cut to its share of a large gallery, 1/{1 / SHARE:.0f}, and the threshold "
        "is the largest gallery's.",
        f"The encoder is {ENCODER.name}. The command reads and checks the whole file before its first search.",
    ]
    publish("shortlist", "Searching large galleries", panels, notes, ["numba", "openvino", "numpy"])


if __name__ == "__main__":
    typer.run(main)
