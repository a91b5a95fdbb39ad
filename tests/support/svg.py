"""A terminal's screen, given as text with colour sequences, as an SVG picture or a looping recording."""

import re
from html import escape

from rich.cells import cell_len
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

CELL, LINE, MARGIN = 8.4, 17, 12
_ANSI = [
    (28, 28, 28),
    (255, 135, 135),
    (135, 215, 135),
    (255, 215, 95),
    (95, 175, 255),
    (215, 175, 255),
    (135, 215, 215),
    (208, 208, 208),
]
DARK = TerminalTheme((20, 22, 27), (220, 222, 226), _ANSI, [(108, 108, 108), *_ANSI[1:]])


def _rows(screen, theme):
    """Each row's shapes, drawn at y = 0."""
    console = Console()
    for line in Text.from_ansi(screen).split("\n", allow_blank=True):
        column, shapes = 0, []
        for text, style, _ in line.render(console):
            style = style or console.get_style("none")
            ink = style.color.get_truecolor(theme).hex if style.color else theme.foreground_color.hex
            paper = (
                style.bgcolor.get_truecolor(theme, False).hex if style.bgcolor else theme.background_color.hex
            )
            ink, paper = (paper, ink) if style.reverse else (ink, paper)
            if paper != theme.background_color.hex:
                shapes.append(
                    f'<rect x="{column * CELL:g}" width="{cell_len(text) * CELL + 0.4:g}" '
                    f'height="{LINE}" fill="{paper}"/>'
                )
            marks = ' font-weight="bold"' * bool(style.bold) + ' font-style="italic"' * bool(style.italic)
            marks += ' opacity=".55"' * bool(style.dim)
            # A symbol may come from another font, so each is placed on its own cell.
            for run in re.findall(r" +|─+|[!-~]+(?: [!-~]+)*|.", text):
                x, width = column * CELL, cell_len(run) * CELL
                if run[0] == "─":
                    shapes.append(f'<path d="M{x:g} {LINE / 2}h{width:g}" stroke="{ink}"/>')
                elif run == "│":
                    shapes.append(f'<path d="M{x + CELL / 2:g} 0v{LINE}" stroke="{ink}"/>')
                elif run.strip():
                    fill = "" if ink == theme.foreground_color.hex else f' fill="{ink}"'
                    length = f' textLength="{width:g}"' if len(run) > 3 else ""
                    shapes.append(f'<text x="{x:g}" y="13"{fill}{length}{marks}>{escape(run)}</text>')
                column += cell_len(run)
        yield shapes


def _document(body, columns, lines, theme):
    width, height = round(columns * CELL) + 2 * MARGIN, lines * LINE + 2 * MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        f'width="{width}" height="{height}" '
        'font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="13.95">\n'
        f'<rect width="100%" height="100%" rx="8" fill="{theme.background_color.hex}"/>\n'
        f'<g transform="translate({MARGIN} {MARGIN})" fill="{theme.foreground_color.hex}">'
        f"\n{body}\n</g></svg>\n"
    )


def _placed(shapes):
    """`shapes`: (row, shape), in the order of their drawing."""
    rows = {}
    for y, shape in shapes:
        rows[y] = rows.get(y, "") + shape
    return "\n".join(f'<g transform="translate(0 {y * LINE})">{row}</g>' for y, row in rows.items())


def _shapes(screen, theme):
    return [(y, shape) for y, row in enumerate(_rows(screen, theme)) for shape in row]


def picture(screen, columns, lines, theme=DARK):
    return _document(_placed(_shapes(screen, theme)), columns, lines, theme)


def recording(frames, seconds, columns, lines):
    """`frames`: (time, screen). A shape is stored once for as long as it stays where it is."""
    since, stays = {}, {}
    for at, screen in (*frames, (seconds, "")):
        shown = dict.fromkeys(_shapes(screen, DARK))
        for shape in [shape for shape in since if shape not in shown]:
            # Backgrounds sort first, so that none covers a text.
            stays.setdefault((not shape[1].startswith("<rect"), since.pop(shape), at), []).append(shape)
        since = dict.fromkeys(shown, at) | since
    groups = (
        f'<g opacity="{int(end == seconds)}"><animate attributeName="opacity" values="0;1;0" '
        f'keyTimes="0;{start / seconds:.3f};{end / seconds:.3f}" calcMode="discrete" '
        f'dur="{seconds:.1f}s" repeatCount="indefinite"/>{_placed(shapes)}</g>'
        for (_, start, end), shapes in sorted(stays.items())
    )
    return _document("\n".join(groups), columns, lines, DARK)
