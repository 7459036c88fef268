"""The health check: how many broken calls it finds, how many sound ones it flags, and how it scales.

Each way of breaking a call gets a folder of its own and is loaded as a user's would be. A hold or end of a
broken call is wrong if the sound call does not have it within 0.25 s. A load that stops to ask
for the caller's side is counted, and made again with that side.
"""

import argparse
import dataclasses
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import turnlab as tl
from tests.support import breakage
from tests.support.paths import SHARED
from tests.support.recorders import sound_of, write
from turnlab.audio.envelope import STEP
from turnlab.corpus.health import call_audio, check


def demo_calls():
    return {call["call_id"]: sound_of(call) for call in tl.load("demo").calls.to_dict("records")}


def bot_calls():
    rows = tl.load(SHARED / "data" / "bot-calls").calls.to_dict("records")
    return {call["call_id"]: sound_of(call) for call in rows}


def wrong_labels(found, truth):
    """Holds and ends that the sound call does not have: none with that label starts within 0.25 s."""
    wrong = 0
    for pause in found[found.label != "ambiguous"].itertuples():
        same = truth[(truth.call_id == pause.call_id.removesuffix("-copy")) & (truth.label == pause.label)]
        wrong += not (abs(same.start - pause.start) <= 0.25).any()
    return wrong


def trial(way, calls, broken, sound_folder, truth, scratch):
    """Break the calls named in ``broken``. Sound ones lie beside them where the check compares calls."""
    folder = scratch / "trial"
    folder.mkdir()
    others = [name for name in calls if name not in broken][: 2 * len(broken)]
    if way.problem == "copy":
        beside = [*broken, *others]
    elif way.problem == "sides swapped":
        beside = others
    else:
        beside = []
    for name in beside:
        (folder / f"{name}.wav").symlink_to(sound_folder / f"{name}.wav")
    for name in broken:
        way.write(folder, f"{name}-copy" if way.problem == "copy" else name, calls[name])
    try:
        corpus, stopped = tl.load(folder), 0
    except tl.TurnlabError as error:
        if "set caller to left" not in str(error) and "set it to left" not in str(error):
            raise
        corpus, stopped = tl.load(folder, caller="left"), 1
    shutil.rmtree(folder)
    health = corpus.health.assign(call_id=corpus.health.call_id.str.removesuffix("-copy"))
    own = health[health.call_id.isin(broken)]
    sound = len(set(beside) - set(broken))
    return {
        "broken": len(broken),
        "loads stopped": stopped,
        "flagged": own.call_id.nunique(),
        "as this problem": own.call_id[own.problem == way.problem].nunique(),
        "wrong labels left": wrong_labels(corpus.pauses, truth),
        "sound beside them": sound,
        "falsely flagged": health.call_id[~health.call_id.isin(broken)].nunique(),
    }


def measure(title, calls, rounds, ways, scratch):
    """``rounds`` lists the calls that are broken together."""
    folder = scratch / title
    for name, sound in calls.items():
        write(folder / f"{name}.wav", sound)
    sound = tl.load(folder)
    print(f"\n{title}: {sound.health.call_id.nunique()} of {len(calls)} sound calls flagged", flush=True)
    for row in sound.health.itertuples():
        print(f"  {row.call_id}: {row.detail}")
    rows = {
        name: pd.DataFrame(
            [trial(way, calls, broken, folder, sound.pauses, scratch) for broken in rounds]
        ).sum()
        for name, way in ways.items()
    }
    print(pd.DataFrame(rows).T.to_string(), flush=True)
    return sound


def scaling(corpus, counts):
    """Distinct calls are made by stretching each demo call's envelope in time, differently along the call."""
    calls = [
        call_audio.measure_call(
            call,
            corpus.segments[corpus.segments.call_id == call["call_id"]],
            timed_by_audio=True,
            offsets_known=False,
            sides_known=False,
        )
        for call in corpus.calls.to_dict("records")
    ]
    random = np.random.default_rng(0)

    def warped(call, name):
        steps = len(call.channels[0].envelope)
        pace = random.uniform(0.7, 1.3, steps // 50 + 1).repeat(50)[:steps]
        source = np.cumsum(pace) / pace.sum() * (steps - 1)
        channels = [
            dataclasses.replace(
                own,
                envelope=own.envelope[source.astype(int)],
                speech=np.interp(own.speech / STEP, source, np.arange(steps)) * STEP,
            )
            for own in call.channels
        ]
        return dataclasses.replace(call, call_id=name, channels=channels)

    print("\nAll checks on calls already read, with 50 copies planted among them")
    for count in counts:
        distinct = [warped(calls[number % len(calls)], str(number)) for number in range(count)]
        planted = [dataclasses.replace(call, call_id=f"copy {call.call_id}") for call in distinct[-50:]]
        began = time.process_time()
        found = check.copies_among(check.find_problems(distinct + planted))
        took, right = time.process_time() - began, sum(name.startswith("copy") for name in found)
        print(
            f"  {count:,} calls: {took:.1f} CPU s; {right} of 50 found, {len(found) - right} falsely",
            flush=True,
        )


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broken", type=int, default=12, help="demo calls to break in each way")
    parser.add_argument("--only", default="", help="the ways whose names hold this text")
    options = parser.parse_args()
    ways = {name: way for name, way in breakage.WAYS.items() if options.only in name}
    calls = demo_calls()
    broken = np.random.default_rng(0).choice(list(calls), options.broken, replace=False).tolist()
    demo = measure("Synthetic demo calls", calls, [broken], ways, scratch)
    if (SHARED / "data" / "bot-calls").is_dir():
        real = bot_calls()
        measure("Real calls with bots", real, [list(real)[at::3] for at in range(3)], ways, scratch)
    scaling(demo, [1000, 5000])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
