"""The article's Figure 11."""

from typing import Any

from v1circuits.analysis.article.rows import MAX, SUM, UNPOOLED
from v1circuits.analysis.article.tables import Results
from v1circuits.analysis.plots.style import BLACK, BLUE, GREY, ORANGE, journal

_STYLES = {
    SUM: ("Sum pooling", BLUE),
    MAX: ("Max pooling", ORANGE),
    UNPOOLED: ("No pooling", GREY),
}


@journal()
def plot_recognition_rates(results: Results, ax: Any) -> Any:
    """Table 2 as bars, with the standard deviation over splits, and the article's figures."""
    labels = list(dict.fromkeys(row.label for row in results))
    handles = {}
    for row, accuracies in results.items():
        paired = sum(other.label == row.label for other in results) > 1
        y = labels.index(row.label) + paired * (0.2 if row.column == MAX else -0.2)
        name, colour = _STYLES[row.column]
        spread = accuracies.std(ddof=1) if len(accuracies) > 1 else None
        errors = {"xerr": spread, "error_kw": {"elinewidth": 0.8, "capsize": 1.5}}
        handles[name] = ax.barh(y, accuracies.mean(), 0.38, color=colour, **errors)
        ax.text(1, y, f"{accuracies.mean():.1f}", va="center", color="white", size=7)
        if row.article is not None:
            (handles["The article's figure"],) = ax.plot(
                row.article, y, "D", color=BLACK, markerfacecolor="white", markersize=4
            )
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlabel="Mean per-class accuracy (%)", ylim=(len(labels) - 0.5, -0.6))
    names = sorted(handles, key=lambda name: name.startswith("The"))
    ax.legend([handles[n] for n in names], names, loc="lower left", bbox_to_anchor=(0, 1), ncols=4)
    return ax
