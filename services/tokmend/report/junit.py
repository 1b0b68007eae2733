"""A verdict and the user's tests as JUnit XML, which CI systems show."""

import re
from collections.abc import Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from tokmend.report.quality import HELD_VERDICTS, Evaluation

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(evaluations: Iterable[tuple[str, Evaluation]]) -> bytes:
    """Each model has a suite. A test that the original fails too is skipped, as no regression."""
    root = Element("testsuites", name="tokmend")
    for model, evaluation in evaluations:
        suite = _add(root, "testsuite", name=model)
        verdict = _add(suite, "testcase", classname=model, name="verdict")
        if evaluation.verdict in HELD_VERDICTS:
            _add(verdict, "failure", evaluation.explanation, message=evaluation.verdict)
        for test in evaluation.tests:
            case = _add(suite, "testcase", classname=model, name=test.title)
            shown = f"Prompt: {test.prompt}\nOriginal: {test.before}\nThis model: {test.after}"
            if test.is_lost:
                _add(case, "failure", shown, message=test.expected)
            elif not test.passed_after:
                _add(case, "skipped", shown, message="the original fails it too")
        counted = {"tests": "testcase", "failures": "*/failure", "skipped": "*/skipped"}
        suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counted.items()}
        suite.set("errors", "0")
    written: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return written


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    clean = {name: _NOT_XML.sub("\ufffd", value) for name, value in attributes.items()}
    element = SubElement(parent, tag, clean)
    element.text = _NOT_XML.sub("\ufffd", text)
    return element
