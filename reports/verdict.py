"""The gate's verdict as JUnit XML and Markdown."""

import re
from collections import Counter
from xml.etree import ElementTree

from mfcn.bench.gate import Verdict
from mfcn.reports.tables.formats import code_point, markdown_text


def headline(verdict: Verdict) -> str:
    outcomes = ["passed", "failed", "skipped"] if verdict.that("skipped") else ["passed", "failed"]
    return ", ".join(f"{len(verdict.that(outcome))} {outcome}" for outcome in outcomes)


def notes(verdict: Verdict) -> list[str]:
    """The verdict's notices, and a line for each reason to skip."""
    skips = Counter((check.subject, check.detail) for check in verdict.that("skipped"))
    return verdict.notices + [f"Skipped {subject} in {count} cases: {why}." for (subject, why), count in skips.items()]


def to_junit(verdict: Verdict) -> str:
    counts = {"tests": str(len(verdict.checks)), "failures": str(len(verdict.that("failed")))}
    counts["skipped"] = str(len(verdict.that("skipped")))
    suite = ElementTree.Element("testsuite", counts, name="mfcn check")
    for check in verdict.checks:
        case = ElementTree.SubElement(suite, "testcase", classname=check.case, name=check.subject)
        if check.outcome != "passed":
            ElementTree.SubElement(case, "failure" if check.outcome == "failed" else "skipped", message=check.detail)
    text = ElementTree.tostring(suite, encoding="unicode")
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", lambda match: code_point(match[0]), text)  # not allowed in XML


def to_markdown(verdict: Verdict) -> str:
    lines = [f"### Regression gate: {headline(verdict)}", ""]
    if moved := [check for check in verdict.checks if check.moved or check.outcome == "failed"]:
        lines += ["| Result | Case | What | Change |", "| --- | --- | --- | --- |"]
        for check in moved:
            cells = [
                "ok" if check.outcome == "passed" else "**FAIL**",
                *map(markdown_text, (check.case, check.subject, check.detail)),
            ]
            lines.append(f"| {' | '.join(cells)} |")
    else:
        lines.append("Nothing moved.")
    return "\n".join([*lines, "", *(f"- {markdown_text(notice)}" for notice in notes(verdict)), ""])
