"""Which batches have a CUDA graph, and how rows of unlike lengths are split into batches. It needs no torch."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from math import prod

Shape = tuple[int, int]  # rows, and the length of each

LEAST_SHARE_OF_LONGEST_ROW = 0.7  # a shorter row would be mostly padding
MOST_EAGER_ROWS = 8
VOCODER_FRAME_COST = 4  # in memory, beside a frame of the flow

# Rows, and the frames for which they have a graph. Without one, cuDNN and cuFFT would plan anew for nearly every
# batch. The steps are wide for few rows, where padding costs less than starting the kernels does.
# The flow's frames count the voice prompt's 314 or 500. Its longest row is a 10 s voice and 1,000 tokens.
FLOW_FRAMES = {
    1: (384, 576, 1024, 1536, 2560),
    2: (576, 1024),
    4: (384, 576, 832, 1536),
    8: (256, 384, 576, 768, 1024),
    12: (576, 768),
    16: (384, 576, 704, 1024),
    24: (480, 576, 704),
    32: (256, 384, 576),
}
ROWS_STEP = 4  # from here on, the rows of every graph are a multiple of it
# By 2,048 frames in all the vocoder fills a card, so a larger batch would only take memory.
VOCODER_FRAMES = {
    1: (64, 128, 256, 448, 640, 896, 1280, 2048),
    4: (48, 128, 192, 256, 320, 448),
    16: (48, 96, 128),
}
# What one more batch costs, in frames, on an H100.
FLOW_OVERHEAD = 2048
VOCODER_OVERHEAD = 256


def flow_shapes(max_frames: int) -> list[Shape]:
    """A single row must run whatever the budget, and needs no more memory in a graph."""
    return [(rows, frames) for rows, frames in _listed(FLOW_FRAMES) if rows == 1 or rows * frames <= max_frames]


def vocoder_shapes() -> list[Shape]:
    return _listed(VOCODER_FRAMES)


def eager_vocoder_frames(max_frames: int) -> int:
    return max_frames // VOCODER_FRAME_COST


def extremes(shapes: Collection[Shape]) -> list[Shape]:
    """The smallest shape, and the longest for each count of rows: enough for a network that costs little."""
    return sorted({min(shapes), *dict(sorted(shapes)).items()}) if shapes else []


def smallest_fit(shapes: Collection[Shape], rows: int, length: int) -> Shape | None:
    fitting = (shape for shape in shapes if shape[0] >= rows and shape[1] >= length)
    return min(fitting, key=prod, default=None)


def plan_groups(
    frames: Mapping[int, int], shapes: Collection[Shape], overhead: int, max_frames: int
) -> list[list[int]]:
    """Batches that each fit one of `shapes`, and then batches within `max_frames` for the rows that fit none."""
    longest = max((length for _, length in shapes), default=0)
    fitting = {index: count for index, count in frames.items() if count <= longest}
    others = {index: count for index, count in frames.items() if count > longest}
    return [*_cheapest_groups(fitting, shapes, overhead), *group_rows(others, max_frames, MOST_EAGER_ROWS)]


def group_rows(frames: Mapping[int, int], max_frames: int, max_rows: int) -> Iterator[list[int]]:
    """Batch rows of like length, within a budget of padded frames. A row over the budget goes alone."""
    group: list[int] = []
    for index in sorted(frames, key=frames.__getitem__):
        longest = frames[index]
        if group and (
            len(group) == max_rows
            or (len(group) + 1) * longest > max_frames
            or frames[group[0]] < LEAST_SHARE_OF_LONGEST_ROW * longest
        ):
            yield group
            group = []
        group.append(index)
    if group:
        yield group


def _cheapest_groups(frames: Mapping[int, int], shapes: Collection[Shape], overhead: int) -> Iterator[list[int]]:
    """A graph costs its whole shape however empty it is, so 17 rows go as 16 and 1, and not as 32."""
    order = sorted(frames, key=frames.__getitem__)
    best = [(0, 0)]  # for the shortest n rows: their cost, and where their last group starts
    largest_first = sorted(shapes, key=prod, reverse=True)
    for end, index in enumerate(order, 1):
        sizes = {max(0, end - rows): rows * length for rows, length in largest_first if length >= frames[index]}
        best.append(min((best[start][0] + size + overhead, start) for start, size in sizes.items()))
    end = len(order)
    while end:
        yield order[best[end][1] : end]
        end = best[end][1]


def _listed(table: Mapping[int, Sequence[int]]) -> list[Shape]:
    return [(rows, frames) for rows, lengths in table.items() for frames in lengths]
