"""`turnwatch report`."""

from contextlib import ExitStack
from pathlib import Path

from stream_app.analysis.population import apply_labels, weigh
from stream_app.analysis.report import export
from stream_app.analysis.report.figures import Figures, figures_of
from stream_app.analysis.report.page import page
from stream_app.analysis.survey import Survey
from stream_app.analysis.vitals import Vitals
from stream_app.cli.analysis_source import Selection, exit_code, require_decisions, unmatched_labels, writing
from stream_app.cli.process import run
from stream_app.cli.terminal import counted, out, print_json, printable
from stream_app.intake.label_files import read_labels
from stream_app.model.environment import from_environment
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.settings import load_settings


def report(
    selection: Selection,
    path: Path,
    label_file: str | None,
    csv_folder: Path | None,
    parquet_folder: Path | None,
    as_json: bool,
) -> int:
    settings, prices = load_settings(), from_environment(JudgeSettings).prices
    audit = selection.open(settings)
    labels = read_labels(label_file) if label_file else {}
    survey, vitals, written = Survey(audit), Vitals(), [path]
    formats = [(csv_folder, "csv", export.csv_table), (parquet_folder, "parquet", export.parquet_table)]

    with ExitStack() as files:

        def tables(name: str, columns: export.Columns) -> list[export.Write]:
            wanted = {folder / f"{name}.{suffix}": table for folder, suffix, table in formats if folder}
            written.extend(wanted)
            drafts = {files.enter_context(writing(each, label_file)): table for each, table in wanted.items()}
            return [files.enter_context(table(draft, columns)) for draft, table in drafts.items()]

        draft = files.enter_context(writing(path, label_file))
        session_tables = tables("sessions", export.SESSION_COLUMNS)
        decision_tables = map(export.DecisionExport, tables("decisions", export.DECISION_COLUMNS))
        run(audit.feed(survey, vitals, *decision_tables), settings)
        require_decisions(audit)
        unmatched, rows = apply_labels(survey.rows, labels), list(survey.rows.values())
        figures = figures_of(audit, rows, weigh(rows, unmatched), vitals, prices)
        draft.write_text(page(figures), "utf-8")
        for write in session_tables:
            write(export.session_rows(rows))

    if as_json:
        print_json(vars(figures) | {"files": list(map(str, written))})
    else:
        _print_summary(figures, written)
    return exit_code(audit)


def _print_summary(figures: Figures, written: list[Path]) -> None:
    out.print(f"{counted(figures.sessions, 'session')}, {counted(figures.total.decisions, 'decision')}.")
    raised = [alarm for alarm in figures.alarms if alarm.raised]
    for alarm in raised:
        share = f"{alarm.count / alarm.of:.1%} of {alarm.of:,}, over {alarm.limit:.0%}"
        out.print(f"Alarm. {alarm.title}: {share}. {alarm.advice}", style="red", soft_wrap=True)
    if not raised:
        out.print("No alarm is raised.")
    if failures := figures.total.invalid + figures.total.unavailable:
        out.print(
            f"The judge failed on {failures:,} of {counted(figures.total.asked, 'question')}.", style="red"
        )
    for note in unmatched_labels(figures.labels):
        out.print(note, soft_wrap=True)
    out.print(f"Wrote {printable(', '.join(map(str, written)))}.", soft_wrap=True)
