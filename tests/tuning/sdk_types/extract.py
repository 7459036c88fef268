r"""Write fields.json: the fields of the vendors' own types, and the limits that their documentation states.

    pip install --no-deps --target /tmp/sdks assemblyai azure-ai-voicelive deepgram-sdk elevenlabs \
        google-genai openai retell-sdk speechmatics-rt twilio vapi_server_sdk
    python tests/tuning/sdk_types/extract.py /tmp/sdks

The packages are parsed and never imported. Ultravox has no package with these types.
"""

import ast
import json
import re
import sys
from pathlib import Path

#: For each platform or part of a Vapi assistant: a file, and the class or function in it.
TYPES = {
    "Deepgram": ("deepgram/listen/v1/client.py", "connect"),
    "Deepgram Flux": (
        "deepgram/listen/v2/types/listen_v2configure_thresholds.py",
        "ListenV2ConfigureThresholds",
    ),
    "AssemblyAI": ("assemblyai/streaming/v3/models.py", "RealTimeSessionParameters"),
    "OpenAI Realtime": ("openai/types/realtime/realtime_audio_input_turn_detection.py", "ServerVad"),
    "Azure Voice Live": ("azure/ai/voicelive/models/_models.py", "ServerVad"),
    "Gemini Live": ("google/genai/types.py", "AutomaticActivityDetection"),
    "Speechmatics": ("speechmatics/rt/_models.py", "ConversationConfig"),
    "Soniox": ("vapi/types/soniox_transcriber.py", "SonioxTranscriber"),
    "Twilio ConversationRelay": ("twilio/twiml/voice_response.py", "conversation_relay"),
    "Retell": ("retell/types/agent_update_params.py", "AgentUpdateParams"),
    "ElevenLabs": ("elevenlabs/types/turn_config.py", "TurnConfig"),
    "startSpeakingPlan": ("vapi/types/start_speaking_plan.py", "StartSpeakingPlan"),
    "transcriptionEndpointingPlan": (
        "vapi/types/transcription_endpointing_plan.py",
        "TranscriptionEndpointingPlan",
    ),
    "customEndpointingRules": (
        "vapi/types/assistant_custom_endpointing_rule.py",
        "AssistantCustomEndpointingRule",
    ),
    "regexOptions": ("vapi/types/regex_option.py", "RegexOption"),
    "stopSpeakingPlan": ("vapi/types/stop_speaking_plan.py", "StopSpeakingPlan"),
}
LIMITS = {
    "Soniox": ("vapi/types/soniox_transcriber.py", r"false endpoints\. Range: (\d+)-(\d+)"),
    "Deepgram Flux": ("deepgram/types/listen_v2eot_timeout_ms.py", r"Valid Values (\d+) - (\d+)"),
    "Retell": (
        "retell/types/agent_update_params.py",
        r"(?s)\n    responsiveness: .*?ranging from \[(\d+),(\d+)\]",
    ),
}


def fields(path, name):
    """A class's fields under their names on the wire, or a function's parameters."""
    node = next(node for node in ast.walk(ast.parse(path.read_text())) if getattr(node, "name", None) == name)
    if not isinstance(node, ast.ClassDef):
        return sorted(argument.arg for argument in [*node.args.args, *node.args.kwonlyargs])
    own = [line for line in node.body if isinstance(line, ast.AnnAssign)]
    aliases = [re.search(r"FieldMetadata\(alias='(\w+)'", ast.unparse(line)) for line in own]
    return sorted(alias[1] if alias else line.target.id for alias, line in zip(aliases, own, strict=True))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    found = {
        "packages": sorted(path.stem for path in folder.glob("*.dist-info")),
        "fields": {key: " ".join(fields(folder / file, name)) for key, (file, name) in TYPES.items()},
        "limits": {
            key: list(map(int, re.search(pattern, (folder / file).read_text()).groups()))
            for key, (file, pattern) in LIMITS.items()
        },
    }
    Path(__file__).with_name("fields.json").write_text(json.dumps(found, indent=1) + "\n")
