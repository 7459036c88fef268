"""The judge of commits, against drawn timelines and a literal version."""

import numpy as np
import pandas as pd
import pytest

from turnlab.core.commits import CommitJudge

pytestmark = pytest.mark.filterwarnings("ignore:.*premature")

#         0    2   3    5         10   12.5
# caller  ======   ======         =======
# pauses        hold     end             end
PAUSES = pd.DataFrame({"label": ["hold", "end", "end"], "duration": [1.0, 1.2, 0.9]})
START, TURN_START = np.array([2.0, 5.0, 12.5]), np.array([0.0, 0.0, 10.0])


@pytest.mark.parametrize(
    ("commits", "verdicts", "fire", "stray"),
    [
        ([5.5, 13], "waited answered answered", [np.nan, 0.5, 0.5], 0),
        ([3.45, 5.5, 13], "cutoff answered answered", [1.45, 0.5, 0.5], 0),
        ([3.55, 5.5, 13], "waited cutoff answered", [np.nan, 0.5, 0.5], 0),
        ([1.5, 5.5, 13], "cutoff answered answered", [-0.5, 0.5, 0.5], 0),
        ([4.8, 13], "waited premature answered", [np.nan, -0.2, 0.5], 0),
        ([4.8, 5.5, 13], "waited cutoff answered", [np.nan, 0.5, 0.5], 0),
        ([-1, 10.5, 22.5], "waited missed cutoff", [np.nan, 10, 10], 1),
        ([9.9, 22.6], "waited answered missed", [np.nan, 4.9, 10], 1),
        ([], "waited missed missed", [np.nan, 10, 10], 0),
    ],
)
def test_where_a_commit_falls_decides_the_verdict(commits, verdicts, fire, stray):
    judge = CommitJudge(PAUSES, START, TURN_START)
    found = judge.verdicts(np.array(commits, dtype=float))
    outcomes = judge.outcomes(found, np.full(len(commits), "timeout"))
    assert outcomes["verdict"].tolist() == verdicts.split()
    assert outcomes["fire"].tolist() == pytest.approx(fire, nan_ok=True)
    assert found.stray == stray


def literal_verdicts(pauses, commits):
    verdicts, taken = [], -np.inf
    for pause, following in zip(pauses, [*pauses[1:], None], strict=True):
        until = pause["start"] + (10 if pause["label"] == "end" else pause["duration"] + 0.5)
        if following:
            until = min(until, following["turn_start" if pause["label"] == "end" else "start"])
        speech = [time for time in commits if max(pause["turn_start"], taken) <= time < pause["start"]]
        silence = [time for time in commits if pause["start"] <= time < until]
        taken = until
        if pause["label"] == "ambiguous":
            verdicts.append("ambiguous")
        elif pause["label"] == "hold":
            verdicts.append("cutoff" if speech or silence else "waited")
        elif not silence and len(speech) == 1 and pause["start"] - speech[0] <= 1:
            verdicts.append("premature")
        elif speech:
            verdicts.append("cutoff")
        else:
            verdicts.append("answered" if silence else "missed")
    return verdicts


@pytest.mark.parametrize("seed", range(20))
def test_the_judge_agrees_with_a_literal_one_in_any_order_of_pauses(seed):
    rng, pauses, time, turn_start = np.random.default_rng(seed), [], 1.0, 1.0
    for label in rng.choice(["hold", "end", "ambiguous"], 30, p=[0.5, 0.4, 0.1]):
        start, duration = time + rng.uniform(0.1, 3), rng.uniform(0.2, 2)
        pauses.append({"label": label, "start": start, "duration": duration, "turn_start": turn_start})
        time = start + duration + (rng.uniform(0, 12) if label == "end" else 0)
        if label == "end":
            turn_start = time
    commits = np.sort(rng.uniform(0, time + 15, 40))
    table = pd.DataFrame(pauses).sample(frac=1, random_state=seed)
    judge = CommitJudge(table, table["start"].to_numpy(), table["turn_start"].to_numpy())
    outcomes = judge.outcomes(judge.verdicts(commits), np.full(40, "timeout"))
    assert outcomes.sort_index()["verdict"].tolist() == literal_verdicts(pauses, commits)
