import chainer.functions as F

from chainer_rules.table import Row

ROUNDED = 1e-4  # onnxruntime's recurrent operators compute in float32 only
STEPS = [3, 3, 2, 1], [2], [2, 2, 2], [1, 3, 2]  # the batch at each step
FEATURES, HIDDEN, LAYERS = 3, 2, 2


def n_step(name, gates, directions, states=1, **options):
    """A row whose weights are arguments. The states have one row more than any step."""
    widths = [FEATURES] * directions + [HIDDEN * directions] * directions
    ws = tuple(((HIDDEN, width),) * gates + ((HIDDEN, HIDDEN),) * gates for width in widths)
    bs = (((HIDDEN,),) * 2 * gates,) * len(widths)
    calls = [
        [*[(len(widths), max(sizes) + 1, HIDDEN)] * states, ws, bs, [(n, FEATURES) for n in sizes]]
        for sizes in STEPS
    ]
    function = getattr(F, name)
    return Row(
        f"F.{name}",
        lambda *args: function(LAYERS, 0.5, *args, **options),
        *calls,
        pins=True,
        tolerance=ROUNDED,
    )


ROWS = [
    Row(
        "F.lstm",
        lambda c, x: F.lstm(c, x),
        [(3, 2), (3, 8)],
        [(4, 1), (2, 4)],
        failing=[[(2, 2), (3, 8)], [(2, 2), (2, 7)]],
    ),
    Row("F.lstm", lambda c, x: F.lstm(c, x), [(3, 2, 2), (3, 8, 2)], [(1, 1, 3), (1, 4, 3)]),
    Row(
        "F.slstm",
        lambda *args: F.slstm(*args),
        [(3, 2), (3, 2), (3, 8), (3, 8)],
        [(1, 3), (1, 3), (1, 12), (1, 12)],
    ),
    Row(
        "F.tree_lstm",
        lambda *args: F.tree_lstm(*args),
        [(3, 2), (3, 2), (3, 2), (3, 12)],
        [(1, 3), (1, 3), (1, 3), (1, 18)],
    ),
    n_step("n_step_lstm", 4, 1, states=2),
    n_step("n_step_bilstm", 4, 2, states=2),
    n_step("n_step_gru", 3, 1),
    n_step("n_step_bigru", 3, 2),
    n_step("n_step_rnn", 1, 1),
    n_step("n_step_birnn", 1, 2, activation="relu"),
]
