# turnlab export, format 1
"""Turn handling for pipecat-ai 1.15.0. NO GUARANTEE: see EVIDENCE.

    aggregators = LLMContextAggregatorPair(context, user_params=user_params())

To roll back, pass PREVIOUS to user_params.

The replay took the STT service's ttfs_p99_latency to be 1.0 s. That is set on the service.
"""

from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns.user_start import (
    MinWordsUserTurnStartStrategy,
    TranscriptionUserTurnStartStrategy,
    VADUserTurnStartStrategy,
)
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy, TurnAnalyzerUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies

SETTING = {
    'vad': {
        'confidence': 0.7,
        'start_secs': 0.2,
        'stop_secs': 0.3,
        'min_volume': 0.6,
    },
    'start': {
        'min_words': 2,
        'use_interim': True,
        'enable_interruptions': True,
    },
    'stop': {
        'user_speech_timeout': 0.9,
        'wait_for_transcript': True,
    },
    'user_turn_stop_timeout': 5.0,
}

PREVIOUS = {
    'vad': {
        'confidence': 0.7,
        'start_secs': 0.2,
        'stop_secs': 0.2,
        'min_volume': 0.6,
    },
    'start': {
        'use_interim': True,
        'enable_interruptions': True,
    },
    'smart_turn': {
        'stop_secs': 1.7,
    },
    'stop': {
        'wait_for_transcript': True,
    },
    'user_turn_stop_timeout': 5.0,
}

EVIDENCE = {
    'runtime': 'pipecat-ai 1.15.0',
    'turnlab': '0.1.0',
    'guaranteed': False,
    'claim': 'No guarantee: this setting was exported without a measurement.',
}


def user_params(setting=SETTING):
    if "min_words" in setting["start"]:
        start = [MinWordsUserTurnStartStrategy(**setting["start"])]
    else:
        start = [
            VADUserTurnStartStrategy(enable_interruptions=setting["start"]["enable_interruptions"]),
            TranscriptionUserTurnStartStrategy(**setting["start"]),
        ]
    if "smart_turn" in setting:
        model = LocalSmartTurnAnalyzerV3(params=SmartTurnParams(**setting["smart_turn"]))
        stop = TurnAnalyzerUserTurnStopStrategy(turn_analyzer=model, **setting["stop"])
    else:
        stop = SpeechTimeoutUserTurnStopStrategy(**setting["stop"])
    return LLMUserAggregatorParams(
        vad_analyzer=SileroVADAnalyzer(params=VADParams(**setting["vad"])),
        user_turn_strategies=UserTurnStrategies(start=start, stop=[stop]),
        user_turn_stop_timeout=setting["user_turn_stop_timeout"],
    )
