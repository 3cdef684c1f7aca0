"""One file for each repair. To add one, list it in `REPAIRS`, cheapest first."""

from bayescv.estimation.case import Repair
from bayescv.estimation.repairs.bridging import bridge
from bayescv.estimation.repairs.refitting import refit

REPAIRS: list[Repair] = [refit, bridge]
