"""The ``turnlab serve`` command."""

import argparse
import contextlib
import ipaddress
import signal
import sys
from typing import Any

from turnlab._base.errors import TurnlabError


def serve(arguments: argparse.Namespace) -> int:
    """Serve a detector until Ctrl-C or SIGTERM. The address is printed once it is ready to answer."""
    from turnlab.detectors.identity import identity
    from turnlab.detectors.registry import resolve
    from turnlab.detectors.sidecar import serving

    source = _source(arguments.detector)
    detector = resolve(source)
    with serving.make_server(source, arguments.host, arguments.port, detector=detector) as server:
        try:
            serving.warm_up(detector)
        except (
            Exception
        ) as error:  # The detector's own code may raise anything, and may refuse made-up input.
            _warn(f"a trial request with a second of noise failed, and real ones may too: {error!r}")
        if not ipaddress.ip_address(server.socket.getsockname()[0]).is_loopback:
            _warn("other machines can reach this address, and there is no login or encryption.")
        served = identity(source, detector)
        if served["version"] is None:
            _warn(f"{served['name']} declares no version, so a client can check only its name.")
        print(
            f"Serving {served['name']} ({served['version'] or 'no version'}) "
            f"at http://{arguments.host}:{server.server_port}",
            flush=True,
        )
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()
    return 0


def _source(text: str) -> Any:
    """A name or a path as it is, and a mapping as it is read after ``-p``."""
    from turnlab.parameters import values

    if not text.lstrip().startswith("{"):
        return text
    try:
        return values.as_kind(values.parse(text))
    except TurnlabError as error:
        raise TurnlabError(
            f"{text:.200} is not a mapping such as {{detector: text, threads: 2}}: {error}"
        ) from error


def _warn(sentence: str) -> None:
    print(f"turnlab: warning: {sentence}", file=sys.stderr)
