"""Fits the weights of the fact model to model-labelled sessions. Needs scikit-learn.

ROPEWALK_SHARED=... python -m training.facts
"""

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from ropewalk import readers
from ropewalk.events import Event
from ropewalk.facts import extraction, rating
from ropewalk.facts.model import AGENT
from ropewalk.facts.passages import passages
from ropewalk.facts.statements import statements

SHARED = Path(os.environ["ROPEWALK_SHARED"])
_REGULARISATION = 0.15
_COST_OF_MISS = {"high": 2.0, "medium": 1.0}
_COST_OF_TRAP = 8.0

sys.path.append(str(SHARED / "facts"))
score: Any = importlib.import_module("score")  # It says which passages state a labelled fact.


class Labelled(NamedTuple):
    """A session with its labels."""

    id: str
    repository: str
    events: list[Event]
    labels: list[Any]


def labelled_sessions() -> list[Labelled]:
    """Every session that has labels."""
    found = []
    for id, labels in score.read_labels(SHARED / "facts" / "labels.jsonl").items():
        path = next((SHARED / "corpus" / "claude-code").glob(f"*/{id}*.jsonl"))
        found.append(Labelled(id, path.parent.name, readers.read(str(path))[0][1], labels))
    return found


def examples(session: Labelled) -> Iterator[tuple[dict[str, float], bool, float]]:
    """Each passage's features, whether it states a fact, and the cost of getting it wrong."""
    for said in statements(session.events):
        for passage in passages(said.text) if said.speaker == AGENT else ():
            text = score.Fact("", passage.text)
            matched = [label for label in session.labels if label.matches(text)]
            costs = [_COST_OF_MISS[label.importance] for label in matched if label.importance]
            cost = max(costs, default=_COST_OF_TRAP if matched else 1.0)
            yield rating.features(passage, said), bool(costs), cost


def fit(sessions: Sequence[Labelled]) -> dict[str, float]:
    """The weight of each feature."""
    rows = (row for session in sessions for row in examples(session))
    measures, wanted, costs = zip(*rows, strict=True)
    vectors = DictVectorizer()
    model = LogisticRegression(C=_REGULARISATION, fit_intercept=False, max_iter=1000)
    model.fit(vectors.fit_transform(measures), wanted, sample_weight=costs)
    return {n: round(w, 2) for n, w in zip(vectors.feature_names_, model.coef_[0], strict=True)}


def held_out(sessions: Sequence[Labelled]) -> Iterator[tuple[Labelled, list[Any]]]:
    """Each session's facts, as rated by weights that were fitted to the other repositories."""
    for repository in sorted({session.repository for session in sessions}):
        weights = fit([session for session in sessions if session.repository != repository])
        for session in sessions:
            if session.repository == repository:
                facts = extraction.settled(extraction.stated(session.events, weights=weights))
                yield session, [score.Fact(fact.kind, fact.text) for fact in facts]


def cross_validated(sessions: Sequence[Labelled]) -> dict[str, Any]:
    """The scorer's figures, and the share of the right facts that also have the label's kind."""
    report, kinds = score.Report(), score.Share()
    for session, facts in held_out(sessions):
        report.add(session.id, session.labels, facts)
        for fact in facts:
            if labelled := {one.kind for one in session.labels if one.matches(fact)} - {"trap"}:
                kinds.add(fact.kind in labelled)
    return {**report.figures(), "kinds": kinds}


def main() -> None:
    """Print the cross-validated figures, and write the weights fitted to every session."""
    sessions = labelled_sessions()
    for name, share in cross_validated(sessions).items():
        print(f"{name:<20}{share.value:.2f}  ({share.hits}/{share.total})")
    weights = sorted(fit(sessions).items(), key=lambda item: (-item[1], item[0]))
    lines = [f"{name}\t{weight:+.2f}\n" for name, weight in weights if weight]
    header = "# Log-odds that a passage is a fact. Written by training/facts.py.\n"
    Path(rating.WEIGHTS_FILE).write_text(header + "".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
