"""How `sparkgate plan` prints its plans, and its summary of them."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from controller.cli.output import printable
from controller.inspection.migration import NamespaceSummary, by_finding
from controller.inspection.plans import Plan
from controller.kube.documents import write_documents
from controller.kube.quantities import describe_amounts, format_amounts, times, total

_NAMES_SHOWN = 5


def show_plan(console: Console, plan: Plan, *, objects: bool) -> None:
    title = printable(f"{plan.kind} {plan.name}")
    if plan.error:
        console.print(f"{title}: refused", style="bold red")
        where = f" (in {plan.file})" if plan.file else ""
        console.print(f"  {printable(plan.error + where)}\n")
        return

    console.print(f"{title}: scheduler {plan.scheduler}", style="bold")
    table = Table("POD SET", "COUNT", "RESOURCE", "PER POD", "MADE OF", box=None, pad_edge=False)
    for pod_set in plan.pod_sets:
        lead = (pod_set.name, str(pod_set.count))
        for resource, amount in format_amounts(pod_set.requests).items():
            table.add_row(*lead, printable(resource), amount, pod_set.workings.get(resource, ""))
            lead = ("", "")
    console.print(Padding(table, (0, 0, 0, 2), expand=False), soft_wrap=False)
    gang = total(times(each.requests, each.count) for each in plan.pod_sets)
    for line in (f"Total: {describe_amounts(gang)}", *plan.summary):
        console.print(printable(f"  {line}"))
    if plan.defaults:
        console.print(printable(f"  Defaults: {', '.join(plan.defaults)}"))
    if plan.never_fits:
        console.print(printable(f"  Never fits: {plan.never_fits}"), style="red")
    for warning in plan.warnings:
        console.print(printable(f"  Warning: {warning}"), style="yellow")
    console.print()
    if objects:
        console.print(write_documents(plan.objects))


def show_summary(console: Console, summary: NamespaceSummary) -> None:
    groups = (
        ("Refused", summary.refused, "red"),
        ("Never fits", summary.never_fits, "red"),
        ("Differs", summary.differs, "yellow"),
    )
    counts = [f"{len(summary.same)} as before"]
    counts += [f"{len(plans)} {title.lower()}" for title, plans, _ in groups if plans]
    console.print(printable(f"Namespace {summary.namespace}: {', '.join(counts)}"), style="bold")
    for title, plans, colour in groups:
        for finding, affected in by_finding(plans).items():
            names = [each.name for each in affected[:_NAMES_SHOWN]]
            if len(affected) > _NAMES_SHOWN:
                names.append(f"{len(affected) - _NAMES_SHOWN} more")
            console.print(printable(f"  {title}: {', '.join(names)}"), style=colour)
            console.print(printable(f"    {finding}"))
