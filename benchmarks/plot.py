"""Draws the measures on which the tools are compared."""

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

PANELS = {
    "true": ("Running `true`", "times a bare subprocess", 3),
    "output": ("200 MB of output", "times draining a bare pipe", 1.5),
    "wake": ("Exit to wake", "times a bare wait", 8),
    "memory": ("Each idle session", "MB", 1.0),
}


def draw(results, path):
    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "bide", "font.size": 10}
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    figure.suptitle("Less is better. The scales are logarithmic, and the dashed line is bide's target.", size=10)
    for axes, (name, (title, unit, target)) in zip(figure.subplots(2, 2).flat, PANELS.items(), strict=True):
        tools, values = list(results[name]), [max(value, 0.01) for value in results[name].values()]
        bars = axes.barh(tools, values, color=["#2563eb" if tool == "bide" else "#a8b0bd" for tool in tools], log=True)
        labels = [f"{v:,.0f}" if v >= 10 else f"{v:.2g}" if v > 0.01 else "under 0.01" for v in values]
        axes.bar_label(bars, labels, padding=3, bbox={"color": "white", "pad": 0})
        axes.axvline(target, color="#444", linestyle="--", linewidth=0.8)
        axes.set(title=title, xlabel=unit, xlim=(min(1, *values) / 2, max(target, *values) * 4))
        axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
