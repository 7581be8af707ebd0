"""Where a long column of text changes. Names come in runs, so this is quicker than hashing it."""

import numpy as np
import pyarrow as pa

from bayesord.hmm.jit import kernel

BLOCK = 64  # Rows that are compared at once, in vector registers.


def run_starts(text: pa.ChunkedArray) -> tuple[np.ndarray, pa.ChunkedArray]:
    """Rows that include the first of each run of one text, and their cells.

    A missing cell may join a run of empty ones. A run may be cut where Arrow's chunks meet.
    """
    rows, cells, first = [], [], 0
    for chunk in filter(len, text.chunks):
        chunk = chunk.fill_null("") if chunk.null_count else chunk
        _, ends, letters = chunk.buffers()
        width = np.int64 if pa.types.is_large_string(chunk.type) else np.int32
        edges = np.frombuffer(ends, width, chunk.offset + len(chunk) + 1)[chunk.offset :]
        own = np.empty(len(chunk), np.int64)
        own = own[: _find_starts(edges, np.frombuffer(letters or b"", np.uint8), own)]
        rows.append(first + own)
        cells.append(chunk.take(own))
        first += len(chunk)
    return np.concatenate(rows), pa.chunked_array(cells)


@kernel
def _find_starts(edges: np.ndarray, letters: np.ndarray, starts: np.ndarray) -> int:
    """Fills `starts`, and returns their number. Row i is letters[edges[i] : edges[i + 1]]."""
    starts[0], count = 0, 1
    for low in range(1, len(starts), BLOCK):
        high = min(low + BLOCK, len(starts))
        if not _repeat_the_row_before(edges, letters, low, high):
            for row in range(low, high):
                starts[count] = row
                count += not _repeat_the_row_before(edges, letters, row, row + 1)
    return count


@kernel
def _repeat_the_row_before(edges: np.ndarray, letters: np.ndarray, low: int, high: int) -> bool:
    """Unsigned indices spare numba's check for negative ones, which would stop it vectorising."""
    size, differ = edges[low] - edges[low - 1], False
    for row in range(np.uint64(low), np.uint64(high)):
        differ |= edges[row + np.uint64(1)] - edges[row] != size
    if differ:
        return False
    for at in range(np.uint64(edges[low]), np.uint64(edges[high])):
        differ |= letters[at] != letters[at - np.uint64(size)]
    return not differ
