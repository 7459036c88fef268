"""What a deployed agent did, from its logs. See docs/deploying.md."""

from typing import TYPE_CHECKING, Any

from turnlab._base import lazy
from turnlab.production.agent import Running, running
from turnlab.production.deployment import Deployment, align
from turnlab.production.flux import flux_thresholds
from turnlab.production.logged_sides import with_logs
from turnlab.production.logs import Logs, logs_beside, read_logs

__all__ = [
    "Deployment",
    "Logs",
    "Running",
    "align",
    "describe",
    "flux_thresholds",
    "logs_beside",
    "read_logs",
    "running",
    "with_logs",
]

if TYPE_CHECKING:
    describe: Any
else:
    # It shows its results in a notebook, so it is part of the lab and is loaded on first use.
    def __getattr__(name: str) -> Any:
        return lazy.attribute(__name__, {"describe": "turnlab.report.deployment"}, name)
