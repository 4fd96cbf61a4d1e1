"""What a page is made of. Every string is plain text, which the template escapes."""

from dataclasses import dataclass, field

import matplotlib.figure

from divcore.tables.display import Table

__all__ = ["Block", "Figure", "Finding", "Heading", "Items", "Section", "Table", "Text"]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Items:
    """A list of (term, explanation) pairs. Terms in `flagged` are marked as warnings."""

    entries: list[tuple[str, str]]
    flagged: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Finding:
    subject: str
    answer: str
    details: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Figure:
    """`name` becomes the file name under figures/, after anything unsafe in it is replaced."""

    name: str
    figure: matplotlib.figure.Figure
    caption: str


Block = Heading | Text | Items | Finding | Figure | Table


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]
