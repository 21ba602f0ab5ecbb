"""This package compares selection policies, in the synthetic lab of CCTS A.4 or on real runs.

An `Experiment` simulates runs against a `Teacher` drawn from a `World`, and `recorded` reads real
ones. Either gives a `Trace` for each run, from which `comparison` computes statistics.
"""

from evogrove.engine.lab.experiment import Experiment, simulate
from evogrove.engine.lab.teacher import Teacher
from evogrove.engine.lab.trace import Trace, trace_of
from evogrove.engine.lab.worlds import WORLDS, World

__all__ = ["WORLDS", "Experiment", "Teacher", "Trace", "World", "simulate", "trace_of"]
