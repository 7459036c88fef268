"""What a deployed agent did, from its logs. See docs/deploying.md."""

from turnlab.production.agent import Running, running
from turnlab.production.deployment import Deployment, align
from turnlab.production.flux import flux_thresholds
from turnlab.production.logged_sides import with_logs
from turnlab.production.logs import Logs, logs_beside, read_logs
from turnlab.production.provenance import describe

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
