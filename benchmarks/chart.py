"""Draws each workload's speed-up over Chainer, as SVG."""

from __future__ import annotations

import math

COLOURS = {"ch2o": "#1f6fb4", "hand-built": "#8a8f98", "no passes": "#b7d4ec"}
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 720, 130, 50, 62, 11, 10


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">{words}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height}" fill="{colour}"/>'


def speed_up_chart(rows: dict[str, dict[str, float]]) -> str:
    gains = {name: [row["Chainer"] / row[way] for way in COLOURS] for name, row in rows.items()}
    most = math.ceil(max(map(max, gains.values())))
    scale, pitch = (WIDTH - LEFT - RIGHT) / most, BAR * len(COLOURS) + GAP
    bottom = TOP + pitch * len(rows)

    shapes = [box(0, 0, WIDTH, bottom + 24, "white")]
    shapes.append(text(LEFT, 22, "Times as fast as Chainer, on one thread", size=15))
    for i, (way, colour) in enumerate(COLOURS.items()):
        shapes += [box(LEFT + 110 * i, 35, BAR, BAR, colour), text(LEFT + 110 * i + 16, 45, way)]
    for tick in range(0, most + 1, math.ceil(most / 10)):
        shapes.append(box(LEFT + tick * scale, TOP - 4, 1, bottom - TOP, "#e3e3e3"))
        shapes.append(text(LEFT + tick * scale, bottom + 12, str(tick), "middle"))
    for row, (name, values) in enumerate(gains.items()):
        y = TOP + row * pitch
        shapes.append(text(LEFT - 8, y + pitch / 2, name, "end"))
        for i, (gain, colour) in enumerate(zip(values, COLOURS.values())):
            shapes.append(box(LEFT, y + i * BAR, gain * scale, BAR - 1, colour))
            shapes.append(text(LEFT + gain * scale + 4, y + i * BAR + 9, f"{gain:.1f}", size=10))
    size = f'viewBox="0 0 {WIDTH} {bottom + 24}" width="{WIDTH}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([opening, *shapes, "</svg>\n"])
