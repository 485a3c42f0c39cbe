"""`spanlab doctor`."""

import click

from spanlab.cli.options import store_options
from spanlab.cli.output import Output, output_options


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@store_options
@output_options(("table", "json"))
def doctor(command: tuple[str, ...], output: Output) -> None:
    """Explain why no spans appear. To look inside a program too: spanlab doctor -- python app.py"""
    from spanlab.reports.findings import write_findings
    from spanlab.sdk.diagnosis.program import examine_program
    from spanlab.sdk.diagnosis.project import examine_project

    inside = list(examine_program(command)) if command else []
    findings = [*examine_project(expects_spans=not command), *inside]
    with output.open() as file:
        write_findings(findings, file, as_json=output.format == "json")
    if not command:
        output.say("To see a program's provider, instrumentors and exporters: spanlab doctor -- python app.py")
    raise click.exceptions.Exit(int(any(finding.status == "problem" for finding in findings)))
