"""A test against each row of a table, as in `for start, size in PHASES: if step >= start`, is one test for each row."""

from __future__ import annotations

from dataclasses import dataclass, field

from .sources import SOURCES, Place

_MOST_ROWS, _BEYOND_ALL_PLACES = 32, 2**24


@dataclass
class Table:
    """Of one comparison, which may turn out to have none."""

    place: Place
    _latest: tuple[object, tuple[float, float]] = (None, (0, 0))
    _side: int | None = None
    """The operand that comes from the table."""
    _rows: dict[float, Place] = field(default_factory=dict)
    _is_none: bool = False

    def row_for(self, operands: tuple[float, float], moment: object) -> Place:
        """`moment` changes whenever the script has done some work."""
        (earlier, before), self._latest = self._latest, (moment, operands)
        moved = [side for side in (0, 1) if operands[side] != before[side]]
        if self._side is None and moment == earlier and len(moved) == 1:
            self._side, self._rows = moved[0], {before[moved[0]]: self.place}
        if self._side is None or self._is_none:
            return self.place
        is_new = (bar := operands[self._side]) not in self._rows
        if is_new and (moment != earlier or len(self._rows) == _MOST_ROWS):  # a counter, in steps that did no work
            self._is_none = True
            return self.place
        return self.row_of(bar)

    def row_of(self, bar: float) -> Place:
        if bar not in self._rows and len(self._rows) < _MOST_ROWS:
            path, line, number = self.place
            self._rows[bar] = row = path, line, number + len(self._rows) * _BEYOND_ALL_PLACES
            SOURCES.tests[row] = SOURCES.tests[self.place]
        return self._rows.get(bar, self.place)
