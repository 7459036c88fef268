"""Let the real livekit-agents 1.9 run over the dependencies of 1.8.10.

It pins a livekit-protocol and a livekit-local-inference that cannot be installed everywhere. What it takes
from the newer ones concerns its worker and its own turn model, and no scenario reaches either.
"""

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from livekit import local_inference
from livekit.protocol import agent


def install():
    """Call it before ``livekit.agents`` is imported, in a process of its own."""
    if not hasattr(local_inference, "EOT_THRESHOLDS"):
        local_inference.EOT_THRESHOLDS = {"en": 0.5}
    if not hasattr(agent, "JobJoinTiming"):
        agent.JobJoinTiming = type("JobJoinTiming", (), {})
    known_member = EnumTypeWrapper.__getattr__

    def member(enum, name):
        try:
            return known_member(enum, name)
        except AttributeError:
            if name.isupper():
                return 0
            raise

    EnumTypeWrapper.__getattr__ = member
