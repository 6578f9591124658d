"""Prints, as JSON, the megabytes that loading a graph takes and that one call adds. On Linux.

resident.py MODEL.onnx ARGUMENTS.npz

It runs in a process of its own, as memory that another model has freed would hide the growth.
"""

import json
import sys

import ch2o_runtime

import numpy as np


def megabytes() -> float:
    with open("/proc/self/status") as stream:
        return int(dict(line.split(":", 1) for line in stream)["RssAnon"].split()[0]) / 1024


if __name__ == "__main__":
    arguments, at_first = dict(np.load(sys.argv[2])), megabytes()
    model = ch2o_runtime.load(sys.argv[1], threads=1)
    loaded = megabytes()
    model(arguments["prompt"], 2)  # what every call needs, such as an encoder's memory
    warm = megabytes()
    model(arguments["prompt"], int(arguments["count"]))
    print(json.dumps({"loaded": loaded - at_first, "growth": megabytes() - warm}))
