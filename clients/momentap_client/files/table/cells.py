"""What a table's cell holds, and its value however the number is spelled."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from momentap.errors import InputError

# Typographic minus signs, Fortran's exponent, and full-width forms.
_SPELLINGS = str.maketrans("−–Dd０１２３４５６７８９．－＋", "--ee0123456789.-+")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,'’ \u00a0\u202f]\d{3})*(?:[.,]\d+|\.)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_MISSING = re.compile(r"|[-–—?.*]+|[-+]?(?:nan|inf|infinity|∞)|n/?a|n\.a\.|null|none|#+|#[\w/]+[!?]|#n/?[av]", re.I)
_PLAIN = {mark: re.compile(rf"-?\d+(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?") for mark in ".,"}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPACERS = str.maketrans("", "", "'’ \u00a0\u202f")
_OTHER = {".": ",", ",": "."}


class Kind(Enum):
    NUMBER = auto()
    MISSING = auto()
    """Empty, or one of the marks that stand for no value."""
    STAMP = auto()
    """Begins with a digit but is no number, like a date."""
    TEXT = auto()


def kind(cell: str) -> Kind:
    if _NUMBER.fullmatch(cell) or _NUMBER.fullmatch(cell.translate(_SPELLINGS)):
        return Kind.NUMBER
    if _MISSING.fullmatch(cell):
        return Kind.MISSING
    return Kind.STAMP if cell[0].isdigit() else Kind.TEXT


class Numbers:
    """Reads a table's numbers, and finds out from them whether the decimal mark is a point or a comma."""

    def __init__(self, mark: str | None) -> None:
        self.mark, self._given = mark, mark is not None

    def learn(self, columns: Sequence[Sequence[str]], usual: str, name: str, last_chance: bool) -> bool:
        """Settle the mark if these cells show it; `usual` is the one that goes with the delimiter.

        Cells like "1,234" show nothing. On the `last_chance` they are believed or refused.
        """
        votes, doubts = {".": 0, ",": 0}, {}
        for column in columns:
            cells = [cell.translate(_SPELLINGS) for cell in column if kind(cell) is Kind.NUMBER]
            marked = [cell for cell in cells if "." in cell or "," in cell]
            for cell in marked:
                last = cell[max(cell.rfind("."), cell.rfind(","))]
                if not _EITHER_WAY.fullmatch(cell):
                    votes[last if cell.count(last) == 1 else _OTHER[last]] += 1
                    continue
                # Three decimals throughout are common; "987" beside "1.234" suggests thousands.
                believable = usual == "." == last or (len(marked) == len(cells) and last in (usual, "."))
                doubts[last, believable] = cell
        if any(votes.values()):
            self.mark = max(votes, key=votes.__getitem__)
        elif doubts and last_chance:
            (last, believable), cell = min(doubts.items(), key=lambda doubt: doubt[0][1])
            if not believable or len(doubts) > 1:
                raise InputError(
                    f"{name}: in {cell!r} the {last!r} could be the decimal mark or set off thousands; "
                    "give the decimal mark with --decimal . or --decimal ,"
                )
            self.mark = last
        return self.mark is not None

    def value(self, cell: str) -> float:
        """Raises ValueError with the words that finish the sentence "The cell ..."."""
        mark = self.mark or "."
        if _PLAIN[mark].fullmatch(cell):
            return float(cell.replace(",", "."))
        text = cell.translate(_SPELLINGS)
        if not _NUMBER.fullmatch(text):
            raise ValueError(f"holds {cell[:40]!r}, which is not a number" if cell else "is empty")
        whole, _, fraction = text.translate(_SPACERS).partition(mark)
        groups = whole.split(_OTHER[mark])
        if len(groups) > 1 or _OTHER[mark] in fraction:
            sure = self._given or fraction or len(groups) > 2
            grouped = re.fullmatch(r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})+", whole) and _OTHER[mark] not in fraction
            if not (grouped and sure):
                hint = f"; if it has thousands, confirm with --decimal {mark}" if grouped else ""
                raise ValueError(f"holds {cell!r}, but the table's decimal mark is {mark!r}{hint}")
        try:
            return float("".join(groups) + (f".{fraction}" if fraction else ""))
        except ValueError:
            raise ValueError(f"holds {cell!r}, which is not a number") from None
