"""What `cel similarity` does with its options."""

import io
import math
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import TextIO

import numpy as np

from .._core.errors import error
from .._io.files import format_of, replace
from .._similarity.fingerprints import Fingerprints, check_comparable
from .._similarity.fps import read_fps
from .._similarity.matrix import Pairs, matrix
from .._similarity.metrics import Component, choose
from .._similarity.search import Finder
from .outputs import check_outputs, check_room

# The scores that are in memory at a time, and the queries whose hits are.
_SCORES, _QUERIES = 2**24, 1024
# The most fingerprints along a side of the heat map.
_PIXELS = 1000


def similarity(options: Namespace) -> None:
    metric = choose(options.metric, options.alpha, options.beta)
    searches = options.threshold is not None or options.k is not None
    _check_outputs(options, searches)
    queries = read_fps(options.queries)
    targets = read_fps(options.targets) if options.targets else None
    for file, given in ((options.queries, queries), (options.targets, targets)):
        if given is not None and not len(given):
            raise error(f"{file}: holds no fingerprints")
    check_comparable(queries, targets or queries)

    if searches:
        finder = Finder(targets or queries, metric, options.threshold, options.k, options.threads)
        _write_hits(options.out, finder, queries, targets)
    elif options.out:
        _write_matrix(options.out, Pairs(queries, targets, metric, options.threads))
    if options.heatmap:
        _draw(options, metric, queries, targets or queries)


def _check_outputs(options: Namespace, searches: bool) -> None:
    out, picture = options.out, options.heatmap
    if not (searches or out or picture):
        raise error("name a .npy file for the matrix with --out, or search with --threshold or -k")
    if out and searches and out.suffix.lower() in (".npy", ".npz", ".png", ".gz"):
        raise error(f"{out}: hits are written as text; name a .tsv file")
    if out and not searches and format_of(out) != ".npy":
        raise error(f"{out}: a matrix needs a .npy file; for hits, give --threshold or -k")
    if picture and picture.suffix.lower() != ".png":
        raise error(f"--heatmap must name a .png file, not {picture}")
    inputs = filter(None, (options.queries, options.targets))
    check_outputs(others=filter(None, (out, picture)), inputs=inputs)


def _write_matrix(file: Path, pairs: Pairs) -> None:
    from tqdm import tqdm

    total = math.prod(pairs.shape)
    check_room(file, 4 * total)
    height = max(_SCORES // pairs.columns, 1)
    scores = np.empty(height * pairs.columns, np.float32)

    def write(draft: Path) -> None:
        header = {"descr": scores.dtype.str, "fortran_order": False, "shape": pairs.shape}
        bar = tqdm(total=total, unit=" pairs", unit_scale=True, disable=None)
        with draft.open("wb") as stream, bar:
            np.lib.format.write_array_header_1_0(stream, header)
            for start in range(0, pairs.rows, height):
                stop = min(start + height, pairs.rows)
                piece = scores[: pairs.offset(stop) - pairs.offset(start)]
                pairs.fill(piece, start, stop)
                stream.write(piece.data)
                bar.update(len(piece))

    replace(file, write)


def _write_hits(
    file: Path | None, finder: Finder, queries: Fingerprints, targets: Fingerprints | None
) -> None:
    from tqdm import tqdm

    names = (targets or queries).ids
    height = max(min(_QUERIES, 4 * _SCORES // len(names)), 16)

    def write(stream: TextIO) -> None:
        stream.write("query\ttarget\tscore\n")
        quiet = stream.isatty() or None
        with tqdm(total=len(queries), unit=" queries", disable=quiet) as bar:
            for start in range(0, len(queries), height):
                some = queries[start : start + height]
                hits = finder.find(some, None if targets else start).ranked()
                # Identifiers hold no tabs or line ends, so they need no quoting.
                stream.writelines(
                    f"{some.ids[i]}\t{names[j]}\t{score:.7g}\n"
                    for i, j, score in zip(*(x.tolist() for x in hits), strict=True)
                )
                bar.update(len(some))
        stream.flush()

    def save(draft: Path) -> None:
        with draft.open("w", encoding="utf-8", errors="surrogateescape") as stream:
            write(stream)

    if file:
        return replace(file, save)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Identifiers keep their bytes, in any locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        write(sys.stdout)
    except OSError as cause:
        # Python would fail again as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(cause, BrokenPipeError):  # That is a reader, such as `head`, with enough.
            raise error(f"cannot print the hits: {cause.strerror}") from None


def _draw(options: Namespace, metric: Component, a: Fingerprints, b: Fingerprints) -> None:
    from matplotlib.figure import Figure

    rows, columns = (x[:: math.ceil(len(x) / _PIXELS)] for x in (a, b))
    scores = matrix(rows, columns, metric, threads=options.threads)
    figure = Figure(figsize=(8, 7), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(scores, vmin=0, vmax=1, aspect="auto", extent=(0, len(b), len(a), 0))
    axes.set(xlabel="target", ylabel="query")
    figure.colorbar(image, label=f"{options.metric.capitalize()} similarity")
    replace(options.heatmap, lambda draft: figure.savefig(draft, dpi=150))
