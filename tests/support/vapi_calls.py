"""Demo calls as Vapi would log them, with all that must not leak from such a log."""

import json
import shutil

import pytest

from tests.support.recorders import sound_of, write

EPOCH = 1_767_225_600_000
KEY, NUMBER, ADDRESS = "sk-live-9f8e7d6c5b4a", "5555550", "storage.example.com"
ASSISTANT = {
    "id": "0b9d6c1e-7a52-4d0c-9a3e-5f1b2c3d4e5f",
    "orgId": "org-1",
    "transcriber": {"provider": "deepgram", "model": "nova-2"},
    "model": {"provider": "openai", "messages": [{"role": "system", "content": f"The key is {KEY}."}]},
    "credentials": [{"provider": "openai", "apiKey": KEY}],
    "server": {"url": f"https://{ADDRESS}/hook", "secret": KEY},
}
OWN_RULE = {"type": "customer", "regex": "(?<hm>um|uh)$", "timeoutSeconds": 2.5}
TUNED = ASSISTANT | {
    "startSpeakingPlan": {"waitSeconds": 0.6, "customEndpointingRules": [OWN_RULE]},
    "stopSpeakingPlan": {"numWords": 1, "acknowledgementPhrases": ["aye"]},
}


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


def call_object(corpus, call_id, assistant=ASSISTANT, number=None):
    """Each turn is a message. Its latencies are those of a transcript that ends in punctuation."""
    messages = [{"role": "system", "message": f"The key is {KEY}.", "time": EPOCH, "secondsFromStart": 0}]
    latencies, words = [], corpus.words[corpus.words.call_id == call_id]
    for turn in corpus.turns[corpus.turns.call_id == call_id].sort_values("start").itertuples():
        own = words[(words.speaker == turn.speaker) & words.start.between(turn.start - 0.01, turn.end)]
        message = {"role": "bot", "message": " ".join(own.text), "secondsFromStart": turn.start}
        message |= {"time": EPOCH + 1000 * turn.start, "endTime": EPOCH + 1000 * turn.end}
        if turn.speaker == "caller":
            timed = own.assign(word="", punctuated_word=own.text)[["word", "punctuated_word", "start", "end"]]
            message |= {"role": "user", "metadata": {"wordLevelConfidence": timed.to_dict("records")}}
        elif messages[-1]["role"] == "user":
            delay = message["time"] - messages[-1]["endTime"]
            stages = {"transcriberLatency": 300, "endpointingLatency": 100, "modelLatency": 400}
            latencies.append(stages | {"voiceLatency": 200, "turnLatency": delay})
        messages.append(message)
    return {
        "id": call_id,
        "orgId": "org-1",
        "customer": {"number": number or f"+1{NUMBER}{call_id[-3:]}"},
        "assistant": assistant,
        "artifact": {
            "messages": messages,
            "recordingUrl": f"https://{ADDRESS}/{call_id}.wav",
            "performanceMetrics": {"turnLatencies": latencies},
        },
    }


def as_report(call):
    beside = {key: call[key] for key in ("artifact", "assistant", "customer")}
    rest = {key: value for key, value in call.items() if key not in beside}
    return {"message": {"type": "end-of-call-report", "call": rest, **beside}}


def write_calls(corpus, folder, *, audio=None, **options):
    """``audio`` is "stereo", "mono" or None."""
    folder.mkdir(parents=True, exist_ok=True)
    for call in corpus.calls.to_dict("records"):
        name = call["call_id"]
        (folder / f"{name}.json").write_text(json.dumps(call_object(corpus, name, **options)))
        if audio:
            sound = sound_of(call)
            write(folder / f"{name}.wav", sound.sum(axis=1) if audio == "mono" else sound)
    return folder
