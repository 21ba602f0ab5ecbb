"""The page and the pictures share these colours, which are named by role."""

from typing import Literal

Theme = Literal["light", "dark"]
ISLAND_COLOURS = ("accent", "blue", "amber", "violet", "red", "cyan", "pink", "muted")

# Each role has a colour for a light background and one for a dark background.
_ROLES = {
    "page": ("#f5f6f3", "#0f1412"),
    "card": ("#ffffff", "#181f1c"),
    "well": ("#f3f5f2", "#111715"),
    "line": ("#e1e5e0", "#2b3531"),
    "faint": ("#b9c2bc", "#4a5751"),
    "muted": ("#5f6c66", "#9aa8a1"),
    "text": ("#17211d", "#e7ede9"),
    "accent": ("#0b7a5b", "#45c9a0"),
    "blue": ("#3672c0", "#72a7ee"),
    "amber": ("#b06a08", "#e9ad50"),
    "violet": ("#7e57c2", "#b39af0"),
    "red": ("#c5412f", "#f08676"),
    "cyan": ("#0e8fa5", "#58cbe0"),
    "pink": ("#c04a8c", "#ec8fc2"),
}

PALETTES: dict[Theme, dict[str, str]] = {
    "light": {role: light for role, (light, _) in _ROLES.items()},
    "dark": {role: dark for role, (_, dark) in _ROLES.items()},
}


def matplotlib_style(theme: Theme) -> dict[str, object]:
    colours = PALETTES[theme]
    cycle = [colours[role] for role in ISLAND_COLOURS]
    return {
        "axes.prop_cycle": f"cycler(color={cycle})",
        "axes.edgecolor": colours["faint"],
        "grid.color": colours["line"],
        "patch.edgecolor": colours["text"],
        "legend.frameon": False,
        "text.parse_math": False,
        **dict.fromkeys(("figure.facecolor", "axes.facecolor"), colours["card"]),
        **dict.fromkeys(("text.color", "axes.titlecolor"), colours["text"]),
        **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), colours["muted"]),
    }
