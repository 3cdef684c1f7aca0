"""One file for each repair. To add one, list it in `REPAIRS`, cheapest first."""

from bayescv.estimation.case import Repair
from bayescv.estimation.repairs.bridging import bridge
from bayescv.estimation.repairs.integrating import integrate_out
from bayescv.estimation.repairs.mixing import mix
from bayescv.estimation.repairs.mixing_ahead import mix_ahead
from bayescv.estimation.repairs.moving import move
from bayescv.estimation.repairs.refitting import refit

REPAIRS: list[Repair] = [integrate_out, move, mix, mix_ahead, refit, bridge]
