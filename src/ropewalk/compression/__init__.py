"""Compresses requests to a budget, keeping what the agent will need."""

from ropewalk.compression.compressor import Compressor
from ropewalk.compression.once import compress
from ropewalk.compression.report import Report
from ropewalk.compression.wishes import BudgetError

__all__ = ["BudgetError", "Compressor", "Report", "compress"]
