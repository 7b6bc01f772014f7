"""The files that `planact test` leaves for CI: JUnit XML, and a page for each run that failed."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from planact.core.data.json import digest
from planact.scenario.file.yaml_source import save
from planact.scenario.run.trial import Verdict

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, verdicts: Sequence[Verdict], unreadable: Mapping[Path, str]) -> None:
    root = Element("testsuites")
    suite = SubElement(
        root,
        "testsuite",
        name="planact",
        tests=str(len(verdicts) + len(unreadable)),
        failures=str(sum(bool(verdict.problems) for verdict in verdicts)),
        errors=str(sum(verdict.error is not None for verdict in verdicts) + len(unreadable)),
        time=f"{sum(verdict.seconds for verdict in verdicts):.3f}",
    )

    def add(file: Path, name: str, seconds: float, kind: str, text: str) -> None:
        case = SubElement(
            suite, "testcase", classname=file.stem, name=name, file=file.as_posix(), time=f"{seconds:.3f}"
        )
        if text:
            SubElement(case, kind, message=text.partition("\n")[0]).text = text

    for file, error in unreadable.items():
        add(file, file.as_posix(), 0, "error", error)
    for verdict in verdicts:
        kind = "failure" if verdict.error is None else "error"
        add(verdict.trial.scenario.path, verdict.trial.name, verdict.seconds, kind, verdict.explanation())
    indent(root)
    xml = _NOT_XML.sub(lambda match: match[0].encode("unicode_escape").decode(), tostring(root, encoding="unicode"))
    save(path, f'<?xml version="1.0" encoding="utf-8"?>\n{xml}\n')


def write_page(folder: Path, verdict: Verdict) -> Path:
    from planact.views.html.report import render_report

    assert verdict.stored
    name = verdict.trial.name
    slug = re.sub(r"\W+", "-", name[name.rfind("/") + 1 :]).strip("-")[:60]
    save(path := folder / f"{slug}-{digest(name, 6)}.html", render_report(verdict.stored))
    return path
