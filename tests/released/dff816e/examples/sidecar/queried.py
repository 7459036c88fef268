import json


def note(request):
    levels = {who: sum(map(abs, request[who])) / len(request[who]) for who in ("caller", "agent")}
    with open("requests.jsonl", "a", encoding="utf-8") as log:
        print(json.dumps(request | levels | {"samples": len(request["caller"])}), file=log)
    return levels["caller"]


facts = {"name": "level", "channels": "both", "sample_rate": 1000, "context": 1.0, "licence": "MIT"}


def query(request):
    return 1 - 10 * note(request)
