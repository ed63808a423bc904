"""The gate's verdict as JUnit XML and Markdown."""

import re
from xml.etree import ElementTree

from mfcn.bench.gate import Verdict
from mfcn.reports.tables.formats import code_point, markdown_text


def headline(verdict: Verdict) -> str:
    return f"{len(verdict.checks) - len(verdict.failures)} passed, {len(verdict.failures)} failed"


def to_junit(verdict: Verdict) -> str:
    counts = {"tests": str(len(verdict.checks)), "failures": str(len(verdict.failures))}
    suite = ElementTree.Element("testsuite", counts, name="mfcn check")
    for check in verdict.checks:
        case = ElementTree.SubElement(suite, "testcase", classname=check.case, name=check.subject)
        if not check.passed:
            ElementTree.SubElement(case, "failure", message=check.detail)
    text = ElementTree.tostring(suite, encoding="unicode")
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", lambda match: code_point(match[0]), text)  # not allowed in XML


def to_markdown(verdict: Verdict) -> str:
    lines = [f"### Regression gate: {headline(verdict)}", ""]
    if moved := [check for check in verdict.checks if check.moved or not check.passed]:
        lines += ["| Result | Case | What | Change |", "| --- | --- | --- | --- |"]
        for check in moved:
            cells = [
                "ok" if check.passed else "**FAIL**",
                *map(markdown_text, (check.case, check.subject, check.detail)),
            ]
            lines.append(f"| {' | '.join(cells)} |")
    else:
        lines.append("Nothing moved.")
    return "\n".join([*lines, "", *(f"- {markdown_text(notice)}" for notice in verdict.notices), ""])
