"""Textual's compositor, but it draws only what can be seen in the lines that have changed."""

from collections.abc import Callable, Mapping, Sequence
from typing import cast

from textual._compositor import Compositor
from textual.geometry import Region
from textual.strip import Strip


class VisibleLinesCompositor(Compositor):
    """For any change, Textual's own draws every line of the widgets near it, and of the
    containers behind those, even when only the cursor has moved."""

    def _render_chops(
        self, crop: Region, is_rendered_line: Callable[[int], bool]
    ) -> Sequence[Mapping[int, Strip]]:
        """A line is cut at every widget's edge, and the foremost widget fills each piece."""
        pieces: list[dict[int, Strip | None]] = [dict.fromkeys(cuts[:-1]) for cuts in self.cuts]
        changed = list(filter(is_rendered_line, crop.line_range))
        for widget, (region, clip) in self.visible_widgets.items():
            if not (seen := region.intersection(clip)).overlaps(crop):
                continue
            left, top, right, bottom = seen.corners
            lines = (y for y in changed if top <= y < bottom)
            starts = {y: [x for x in pieces[y] if left <= x < right] for y in lines}
            unfilled = [y for y in starts if any(pieces[y][x] is None for x in starts[y])]
            if not unfilled:
                continue
            wanted = Region.from_corners(left, unfilled[0], right, unfilled[-1] + 1)
            strips = widget.render_lines(wanted.translate(-region.offset))
            for y in unfilled:
                strip, ends = strips[y - wanted.y], [x - left for x in (*starts[y][1:], right)]
                # A strip divided into one part refers to itself, and so is not freed at once.
                parts = strip.divide(ends) if len(ends) > 1 else [strip]
                for x, part in zip(starts[y], parts, strict=False):
                    if pieces[y][x] is None:
                        pieces[y][x] = part
        return cast(Sequence[Mapping[int, Strip]], pieces)
