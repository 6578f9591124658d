"""Checks graphs against native execution, and writes and replays test cases."""

from ch2o.testing.scripts import run_script

__all__ = ["run_script"]
