"""Progress bars and messages, all on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars
from rich.table import Table
from rich.text import Text

from rsseg.pipeline.progress import Progress
from rsseg.pipeline.result import RunResult

_MAX_NOTES = 20

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class TerminalProgress(Progress):
    @contextmanager
    def stage(self, title: str, total: float = 1) -> Iterator[Callable[[float], None]]:
        with Bars(
            TextColumn(f"{title:<12}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), console=console
        ) as bars:
            task = bars.add_task(title, total=total)
            yield lambda amount: bars.advance(task, amount)
            bars.update(task, completed=total)

    def tell(self, message: str) -> None:
        console.print(message)


def announce_compiling() -> None:
    from numba.core import event

    class Once(event.Listener):
        has_told = False

        def on_start(self, started: Any) -> None:
            if not self.has_told:
                self.has_told = True
                console.print("Compiling kernels for this machine. It takes some seconds, and later runs reuse them.")

        def on_end(self, ended: Any) -> None:
            """Required by numba."""

    event.register("numba:compile", Once())


def print_summary(result: RunResult) -> None:
    print_assessment(result.pooled, result.notes)
    _print_failures(result.failures)
    maps = list(result.maps.values())
    console.print(
        f"Mapped {len(maps)} of {len(maps) + len(result.failures)} scene(s) into {result.output}", style="bold"
    )
    console.print(f"  map     {maps[0] if len(maps) == 1 else result.output / '<scene>' / maps[0].name}")
    console.print(f"  areas   {result.output / 'summary.csv'}")
    if result.report:
        console.print(f"  report  {result.report}")


def print_assessment(assessment: dict[str, Any], notes: list[str]) -> None:
    table = Table("", "value", "class", "area, ha", "share", box=None, header_style="dim")
    for column in (1, 3, 4):
        table.columns[column].justify = "right"
    for row in assessment["areas"]["classes"]:
        area = "-" if row["area_ha"] is None else f"{row['area_ha']:,.1f}"
        table.add_row(
            Text("  ", f"on {row['color']}"),
            str(row["value"]),
            Text(row["name"]),
            area,
            f"{row['share_pct'] or 0:.1f}%",
        )
    console.print("", table, "")
    if rate := assessment["difference_rate"]:
        console.print(
            f"Difference rate: {rate['total']:.1f}% of the area (largest for one class: {rate['max']:.1f} points)"
        )
    if accuracy := assessment["accuracy"]:
        caveat = "; a best case, as the clusters have no names" if accuracy["best_case"] else ""
        console.print(
            f"Accuracy: {accuracy['overall']:.1f}% (largest class: {accuracy['largest_class_baseline']:.1f}%){caveat}"
        )
    for note in notes[:_MAX_NOTES]:
        console.print(f"Note: {note}", style="dim")
    if len(notes) > _MAX_NOTES:
        console.print(f"... and {len(notes) - _MAX_NOTES} more notes, in the scenes' report.json.", style="dim")


def print_comparison(rows: list[dict[str, Any]], failures: dict[str, str], files: list[Path]) -> None:
    table = Table("method", "classes", "difference rate", "accuracy", "seconds", box=None, header_style="dim")
    for row in rows:
        rate, accuracy = (row.get("difference_rate") or {}).get("total"), (row.get("accuracy") or {}).get("overall")
        figures = ("-" if figure is None else f"{figure:.1f}" for figure in (rate, accuracy, row.get("seconds")))
        table.add_row(row["method"], str(row["classes"]), *figures)
    console.print("", table, "")
    _print_failures(failures | {row["method"]: row["error"] for row in rows if row["error"]})
    console.print(f"Wrote {' and '.join(map(str, files))}", style="bold")


def _print_failures(causes: dict[str, str]) -> None:
    for name, cause in causes.items():
        console.print(f"Failed: {name}: {cause}", style="red")
