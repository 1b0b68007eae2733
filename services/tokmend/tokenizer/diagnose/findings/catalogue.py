"""Every check is listed here, in the order that findings are reported."""

from tokmend.report.tokenizer import Finding, FindingCode
from tokmend.tokenizer.diagnose.findings import collision, coverage, spelling, splits, vocabulary
from tokmend.tokenizer.diagnose.findings.evidence import Evidence

CHECKS = (
    spelling.unusual_spelling,
    splits.marks_split,
    splits.joiners_split,
    vocabulary.sparse_vocabulary,
    vocabulary.unreachable_tokens,
    coverage.byte_fallback,
    coverage.unknown_tokens,
    coverage.lossy_round_trip,
    collision.special_collision,
)


def find_defects(evidence: Evidence) -> tuple[Finding, ...]:
    return tuple(finding for check in CHECKS if (finding := check(evidence)))


def remaining(evidence: Evidence) -> tuple[FindingCode, ...]:
    """Check a repaired tokenizer for the defects that its measured text can show."""
    checks = (check for check in CHECKS if check.__module__ in (splits.__name__, coverage.__name__))
    return tuple(finding.code for check in checks if (finding := check(evidence)))
