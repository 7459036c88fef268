"""The public benchmarks' protocols as they are written, one case at a time. Tests and public.py share it."""

import bisect
import itertools
import math
import statistics

import numpy as np

from turnlab.benchmarks.turnbench.consensus import LABEL_VIEW, TURN_VIEW

E = 1e-9


def eot_bench(predictions, point=None):
    """(threshold, delay, timeout) -> (cutoff rate, mean latency, detect rate), on the default grid."""
    spans = []
    for _, rows in predictions.groupby(["id", "span_index"], sort=True):
        trace = sorted(zip(rows["silence_dur"], rows["p_eot"], strict=True))
        label, length = rows["label"].iloc[0], trace[-1][0]
        if point is not None:
            trace = [(time, score) for time, score in trace if time >= point - E][:1]
        if label == "eot" or 0.2 - E <= length <= 5.0 + E:
            spans.append((label, length, trace))

    table = {}
    for threshold in (i / 100 for i in range(101)):
        fires = [
            min((time for time, score in trace if score > threshold), default=math.inf) for *_, trace in spans
        ]
        for delay, timeout in itertools.product([i / 10 for i in range(2, 11)], [i / 2 for i in range(2, 8)]):
            if point is not None and delay < point - E:
                continue
            holds, cut, detected, latencies = 0, 0, 0, []
            for (label, length, _), fire in zip(spans, fires, strict=True):
                wait = max(delay, fire)
                if label == "hold":
                    holds += 1
                    cut += length > wait + E or length > timeout + E
                else:
                    detected += wait <= timeout + E
                    latencies.append(wait if wait <= timeout + E else timeout)
            table[threshold, delay, timeout] = (cut / holds, np.mean(latencies), detected / len(latencies))
    return table


def consensus(tracks, classes):
    tracks = [
        [(s["start_s"], s["end_s"], classes[s["label"]]) for s in t if s["label"] in classes] for t in tracks
    ]
    used, events = set(), []
    for who, track in enumerate(tracks):
        for place, lead in enumerate(track):
            if (who, place) in used:
                continue
            found = []
            for later in range(who + 1, 3):
                near = [
                    (abs(one[0] - lead[0]), at)
                    for at, one in enumerate(tracks[later])
                    if one[2] == lead[2] and abs(one[0] - lead[0]) <= 0.5 and (later, at) not in used
                ]
                found += [(later, min(near)[1])] if near else []
            for others in [found] * (len(found) == 2) + [[one] for one in found]:
                starts, ends, _ = zip(*(tracks[a][b] for a, b in [(who, place), *others]), strict=True)
                if max(starts) - min(starts) <= 0.2 and max(ends) - min(ends) <= 0.2:
                    events.append(
                        (round(statistics.median(starts), 4), round(statistics.median(ends), 4), lead[2])
                    )
                    used.update([(who, place), *others])
                    break
    free = [one for who, track in enumerate(tracks) for at, one in enumerate(track) if (who, at) not in used]
    disputed = []
    for start, end, _ in sorted(
        one for one in free if not any(a < one[1] and one[0] < b for a, b, _ in events)
    ):
        if disputed and start <= disputed[-1][1]:
            disputed[-1] = (disputed[-1][0], max(end, disputed[-1][1]))
        else:
            disputed.append((start, end))
    return events, [(round(start, 4), round(end, 4)) for start, end in disputed]


def turnbench_gold(row):
    """(task, speaker) -> (positives, negatives, exclusions) of one conversation."""
    labels, turns = (
        {s: consensus([row[f"speaker_{s}_annotation_{who}"] for who in "abc"], view) for s in (1, 2)}
        for view in (LABEL_VIEW, TURN_VIEW)
    )
    disputes = [span for view in (labels, turns) for s in (1, 2) for span in view[s][1]]
    gold = {}
    for s, o in ((1, 2), (2, 1)):
        positives, negatives = set(), set()
        for _, e, _ in turns[s][0]:
            if any(a < e < b for a, b, _ in turns[s][0]):
                continue
            own, other = (min((a for a, _, _ in turns[who][0] if a > e), default=math.inf) for who in (s, o))
            if own == math.inf or other < own or any(a < e < b for a, b, _ in turns[o][0]):
                positives.add(e)
                continue
            cuts = [own, *(a for a, b in disputes if a < own and b > e)]
            cuts += [a for a, _, label in labels[s][0] if e < a < own and label != "Turn"]
            cuts += [a for a, _, label in labels[o][0] if e < a < own and label.endswith("Interruption")]
            if min(cuts) > e:
                negatives.add((e, min(cuts)))
        gold["eot", s] = sorted(positives), sorted(negatives), turns[s][1]
        events, disputed = labels[s]
        gold["int", s] = (
            sorted(a for a, _, label in events if label == "Interruption"),
            [(a, b) for a, b, label in events if label in ("Backchannel", "NonContent")],
            disputed + [(a, b) for a, b, label in events if label == "NonFloorTakingInterruption"],
        )
    return gold


def between(times, start, end):
    return times[bisect.bisect_left(times, start) : bisect.bisect_right(times, end)]


def turnbench_match(times, positives, negatives, excluded):
    """The latencies in ms of the true positives, and the number of false ones."""
    deleted = {time for start, end in excluded for time in between(times, start, end)}
    times = [time for time in times if time not in deleted]
    taken, aside, latencies = set(), set(), []
    for gold in positives:
        following = min((other for other in positives if other > gold), default=math.inf)
        window = between(times, gold - 0.25, min(gold + 3.0, following))
        aside.update(window)
        for time in [time for time in window if time not in taken][:1]:
            taken.add(time)
            latencies.append((time - gold) * 1000.0)
    times = [time for time in times if time not in aside]
    return latencies, sum(bool(between(times, start - 0.25, end)) for start, end in negatives)


def turnbench_sweep(content, rows):
    """The official rows for the content of a probability file, as tuples."""
    gold = {row["conversation_id"]: turnbench_gold(row) for row in rows}
    task, rate = content["task"], content["frame_rate_hz"]
    traces = {
        (one["conversation_id"], s): np.array(one[f"speaker_{s}"]["prob"])
        for one in content["probs"]
        for s in (1, 2)
    }
    pooled = np.concatenate([trace[trace > 0] for trace in traces.values()])
    levels = np.quantile(pooled, np.linspace(0, 1, 512)).tolist() if len(pooled) else []
    positives, negatives, noises = (
        sum(len(gold[name][kind, s][part]) for name, s in traces)
        for kind, part in ((task, 0), (task, 1), ("int", 1))
    )
    table = []
    for theta in sorted({*levels, *(round(0.01 * i, 2) for i in range(1, 100))}):
        latencies, fp, false_int = [], 0, 0
        for (name, s), trace in traces.items():
            times, last, was_high = [], -math.inf, False
            for frame, high in enumerate((trace > theta).tolist()):
                if high and not was_high and frame - last >= max(1, round(2.0 * rate)):
                    times.append((frame + 1) / rate)
                    last = frame
                was_high = high
            found, tripped = turnbench_match(times, *gold[name][task, s])
            latencies, fp = latencies + found, fp + tripped
            false_int += turnbench_match(times, [], *gold[name]["int", s][1:])[1]
        tp, spread = len(latencies), np.percentile(latencies or [np.nan], [10, 50, 90])
        table.append(
            (theta, tp / positives, fp / negatives, false_int / noises, *spread, tp, fp, positives - tp)
        )
    return table


def sid_bench(predictions, annotations):
    """FIR, IRL and APT."""
    clips = {clip["audio"]: clip for clip in annotations}
    alarms, delays, delay_sum, penalty = 0, 0, 0.0, 0.0
    for line in predictions:
        clip = clips[line["audio"]]
        p, g, length = line["break_time"], clip["break_time"], clip["duration"]
        if (p <= g + 0.05 and p >= g - 0.05) or (clip["total_nonbreak"] and line["total_nonbreak"]):
            continue
        if not clip["total_nonbreak"] and line["total_nonbreak"]:
            penalty += length - g
        elif not clip["total_nonbreak"] and p >= g:
            delays, delay_sum, penalty = delays + 1, delay_sum + (p - g), penalty + (p - g)
        else:
            alarms, penalty = alarms + 1, penalty + length
    return alarms / len(predictions), delay_sum / delays if delays else math.nan, penalty / len(predictions)
