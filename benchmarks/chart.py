"""Draws the side-by-side figures as an SVG that reads on a light or a dark page."""

from xml.sax.saxutils import escape

_LABEL_WIDTH, _BAR_WIDTH, _ROW = 180, 440, 28


def bar_chart(groups: dict[str, dict[str, float]]) -> str:
    """Each group has its own linear scale, from zero."""
    parts, y = [], 0
    for title, figures in groups.items():
        y += _ROW
        parts.append(
            f'<text y="{y}" font-weight="600">{escape(title)}: cases per CPU-second</text>'
        )
        for name, figure in figures.items():
            y += _ROW
            width = _BAR_WIDTH * figure / max(figures.values())
            colour = "#5b6cf0" if name.startswith("vetoline") else "#9aa1ad"
            parts.append(
                f'<text y="{y}">{escape(name)}</text>'
                f'<rect x="{_LABEL_WIDTH}" y="{y - 15}" width="{width:.1f}" height="20" rx="3" '
                f'fill="{colour}"/>'
                f'<text x="{_LABEL_WIDTH + width + 8:.1f}" y="{y}">{figure:,.0f}</text>'
            )
        y += _ROW // 2
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{y}" fill="#737b88" '
        'font-family="system-ui, sans-serif" font-size="14">\n' + "\n".join(parts) + "\n</svg>\n"
    )
