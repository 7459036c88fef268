# turnlab export, format 1
"""Turn handling for livekit-agents 1.8.10. EVIDENCE states its guarantee.

    session = AgentSession(**session_options(), stt=..., llm=..., tts=...)

To roll back, pass PREVIOUS to session_options.
"""

import copy

from livekit.plugins import silero

SETTING = {
    'vad_kind': 'plugin',
    'vad': {
        'activation_threshold': 0.5,
        'min_speech_duration': 0.05,
        'min_silence_duration': 0.55,
        'prefix_padding_duration': 0.5,
    },
    'turn_handling': {
        'turn_detection': 'vad',
        'endpointing': {
            'mode': 'fixed',
            'min_delay': 2.0,
        },
        'interruption': {
            'enabled': True,
            'mode': 'vad',
            'min_duration': 0.6,
            'min_words': 2,
            'resume_false_interruption': True,
            'false_interruption_timeout': 2.0,
        },
    },
    'aec_warmup_duration': 3.0,
}

PREVIOUS = {
    'vad_kind': 'plugin',
    'vad': {
        'activation_threshold': 0.5,
        'min_speech_duration': 0.05,
        'min_silence_duration': 0.55,
        'prefix_padding_duration': 0.5,
    },
    'turn_handling': {
        'turn_detection': 'vad',
        'endpointing': {
            'mode': 'fixed',
            'min_delay': 0.5,
        },
        'interruption': {
            'enabled': True,
            'mode': 'vad',
            'min_duration': 0.6,
            'min_words': 2,
            'resume_false_interruption': True,
            'false_interruption_timeout': 2.0,
        },
    },
    'aec_warmup_duration': 3.0,
}

EVIDENCE = {
    'runtime': 'livekit-agents 1.8.10',
    'turnlab': '0.1.0',
    'guaranteed': True,
    'claim': ("Use LiveKit(vad='plugin', min_delay=2.0, min_duration=0.6, min_words=2): "
     'with 95% confidence, that gives new callers cutoffs in at most 10% of holds '
     '(in the test, 13 of 360 holds were cut off and the mean wait was 2.00 s).'),
    'measured': {
        'cutoff_rate': '3.6% (13 of 360 holds)',
        'cutoff_turn_rate': '4.0% (13 of 329 eligible turns)',
        'miss_rate': '0.0% (0 of 315 completed turns)',
        'premature_rate': '0.0% (0 of 315 ends)',
        'timeout_rate': '0.0% (0 of 315 ends)',
        'ambiguous_rate': '3.8% (27 of 702 pauses)',
        'latency_mean': '2.00 s (315 ends)',
        'latency_p50': '2.00 s (315 ends)',
        'latency_p90': '2.01 s (315 ends)',
        'latency_p95': '2.01 s (315 ends)',
    },
    'upper_bound': 0.057088,
    'basis': [
        'Measured on demo (synthetic): 128 calls.',
        ('These calls are synthetic: text-to-speech voices read scripts, and the '
         'scripts made the labels.'),
        ("Three voices cannot stand for real callers, so choose an agent's settings on "
         'recordings of your own.'),
        ('Recorded callers do not react: they neither stop when cut off nor repeat '
         'themselves when ignored. The recording is held at each end until the setting '
         'has decided, for 10 s at most.'),
        'No VAD was run: the labelled sounds stand in for a perfect one.',
        ('Transcript timing is assumed: every word is recognised and arrives 0.2 s '
         'after it ends, labelled echo and background speech included.'),
    ],
}

VADS = {"plugin": silero.VAD.load}


def session_options(setting=SETTING):
    handling = copy.deepcopy(setting["turn_handling"])  # A session changes the dicts that it is given.
    return {
        "vad": VADS[setting["vad_kind"]](**setting["vad"]),
        "turn_handling": handling,
        "aec_warmup_duration": setting["aec_warmup_duration"],
    }
