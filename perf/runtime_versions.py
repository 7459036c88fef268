"""How often other releases of Pipecat and LiveKit decide as the replay does.

    python -m perf.runtime_versions [pipecat-ai==1.12.0 ...] [--scenarios 40] [--keep FOLDER]

Each release goes into a throwaway environment that is layered over this one, so only what differs is
installed. A release whose own pins cannot be met gets the rest of them, and is marked.
Stand-ins then take the place of what is missing, which the scenarios never call.
"""

import argparse
import collections
import contextlib
import importlib.metadata
import json
import subprocess
import sys
import sysconfig
import tempfile
import venv
import warnings
from pathlib import Path
from unittest import mock

from packaging.requirements import Requirement
from packaging.version import Version

RELEASES = [
    *(f"pipecat-ai=={v}" for v in ("1.0.0", "1.8.1", "1.12.0", "1.14.0", "1.15.0", "1.17.0", "1.19.0")),
    *(f"livekit-agents=={v}" for v in ("1.5.17", "1.6.10", "1.7.1", "1.8.0", "1.8.10", "1.9.0")),
]
#: The requirements that something can stand in for.
STAND_INS = ("pipecat-resampler", "livekit-protocol", "livekit-local-inference")
#: For each column of the table, what its scenarios have in place of random options.
KINDS = {
    "pipecat-ai": {
        "timeout": {"strategy": "timeout"},
        "stock Smart Turn": {"strategy": "smart_turn"},
        "policy": {"policy": True},
    },
    "livekit-agents": {
        "vad": {"turn_detection": "vad"},
        "stt": {"turn_detection": "stt"},
        "text": {"turn_detection": "text"},
        "policy": {"policy": True},
    },
}


def environment(folder, package, version):
    """Its Python, and the release's requirements that could not be installed."""
    root = folder / f"{package}-{version}"
    venv.create(root, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": root}))
    layer = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    (packages / "base.pth").write_text(layer, encoding="utf-8")
    python = root / "bin" / "python"

    def install(*arguments, check=False):
        command = [python, "-m", "pip", "install", "--quiet", "--no-compile", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=check).returncode == 0

    plugin = []
    if package == "livekit-agents":  # The newest plugin that this release takes.
        plugin = [f"livekit-plugins-silero<={version}"]
    if install(f"{package}=={version}", *plugin):
        return python, []
    install("--no-deps", f"{package}=={version}", check=True)
    (installed,) = importlib.metadata.distributions(name=package, path=[str(packages)])
    needed = [each for each in map(Requirement, installed.requires) if _is_missing(each)]
    return python, [str(each) for each in needed if not install(str(each))]


def _is_missing(requirement):
    if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
        return False
    present = importlib.metadata.distributions(name=requirement.name)
    return not any(each.version in requirement.specifier for each in present)


def install_stubs(package):
    if package == "pipecat-ai":
        sys.modules["pipecat_resampler"] = mock.MagicMock()
    else:
        importlib.import_module("tests.support.livekit_stubs").install()


def measure(package, scenarios):
    """In the release's environment: for each kind of setting, what became of its scenarios."""
    from tests.support import replay_scenarios
    from turnlab.runtimes.export import versions

    installed, runtime, options = importlib.metadata.version(package), package.split("-")[0], {}
    newer_rules = {"pipecat": "1.19", "livekit": "1.9"}[runtime]
    if Version(installed) >= Version(newer_rules):
        options["release"] = newer_rules
    if runtime == "livekit" and not hasattr(importlib.import_module("livekit.agents.inference"), "VAD"):
        options["vad"] = "plugin"
    # The export's own check would turn away the releases that are to be tried.
    anything = {"package": package, "tested": [installed], "oldest": "0"}
    found = {}
    with mock.patch.object(versions, "requirements", return_value=anything):
        for kind, changes in KINDS[package].items():
            counts = found[kind] = collections.defaultdict(list)
            for seed in range(2000, 2000 + scenarios):
                try:
                    same, *_ = replay_scenarios.trial(runtime, seed, **changes, **options)
                    counts["agree" if same else "differ"].append(seed)
                except Exception as error:
                    counts[f"{type(error).__name__}: {error}"[:120]].append(seed)
    return {"options": options, "kinds": found}


def report(release, python, unmet, scenarios):
    package = release.split("==")[0]
    command = [python, "-m", "perf.runtime_versions", "--inside", package, "--scenarios", str(scenarios)]
    if any(Requirement(each).name in STAND_INS for each in unmet):
        command.append("--stubs")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        without = f" without {', '.join(unmet)}" if unmet else ""
        print(f"{release}: cannot be driven{without}: {done.stderr.strip().splitlines()[-1]}", flush=True)
        return
    found = json.loads(done.stdout.splitlines()[-1])
    notes = [f"{name}={value}" for name, value in found["options"].items()]
    if unmet:
        notes.append(f"without {', '.join(unmet)}")
    print(release, f"({', '.join(notes)})" if notes else "")
    for kind, counts in found["kinds"].items():
        agreeing = len(counts.pop("agree", []))
        others = "".join(f"; {what}: {len(seeds)}, first {seeds[:5]}" for what, seeds in counts.items())
        print(f"  {kind}: {agreeing} of {scenarios} agree{others}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("releases", nargs="*", default=RELEASES)
    parser.add_argument("--scenarios", type=int, default=40, help="for each release and kind of setting")
    parser.add_argument("--keep", type=Path, help="a folder in which the environments stay")
    parser.add_argument("--inside", choices=KINDS, help=argparse.SUPPRESS)
    parser.add_argument("--stubs", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        warnings.simplefilter("ignore")
        if arguments.stubs:
            install_stubs(arguments.inside)
        print(json.dumps(measure(arguments.inside, arguments.scenarios)))
        return
    with contextlib.ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for release in arguments.releases:
            package, _, version = release.partition("==")
            if package not in KINDS or not version:
                parser.error(f"{release} is not like pipecat-ai==1.12.0 or livekit-agents==1.7.1")
            try:
                python, unmet = environment(folder, package, version)
            except subprocess.CalledProcessError as error:
                print(f"{release}: does not install: {error.stderr.strip()[-200:]}", file=sys.stderr)
                continue
            report(release, python, unmet, arguments.scenarios)


if __name__ == "__main__":
    main()
