import json


def note(request):
    levels = {who: sum(map(abs, request[who])) / len(request[who]) for who in ("caller", "agent")}
    with open("requests.jsonl", "a", encoding="utf-8") as log:
        print(json.dumps(request | levels | {"samples": len(request["caller"])}), file=log)
    return levels["caller"]


facts = {"name": "level", "channels": "both", "sample_rate": 1000, "context": 1.0, "licence": "MIT"}


def trace(request):
    return {"time": [0.5, 1.0], "end_of_turn": [note(request), 0.75]}
