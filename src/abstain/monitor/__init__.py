"""Sequential tests on a deployed policy. docs/monitoring.md has the arguments."""

from abstain.monitor.monitor import Monitor
from abstain.monitor.sampling import Sample
from abstain.monitor.status import Alarm, MonitorStatus

__all__ = ["Alarm", "Monitor", "MonitorStatus", "Sample"]
