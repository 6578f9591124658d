"""Checks graphs against native execution, and writes and replays test cases."""
