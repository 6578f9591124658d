import bisect
import collections
import copy
import dataclasses
import heapq
import itertools
import types
import typing

import numpy as np

from language.programs import Programs

program = Programs()


@program
def list_chosen_at_run_time(x):
    up, down = [], []
    for value in x:
        bucket = up if value > 0 else down
        bucket.append(value)
    return up, down


@program
def list_rebound_in_a_loop(ns):
    out = []
    for number in ns:
        out = [number] + out + [len(out)]
    return out


@program
def list_methods(ns, n):
    items = ns + [n, 4]
    items.insert(-1, 8)
    items.extend(range(n))
    items.remove(4)
    items[0] = items.count(2) + items.index(8)
    items[1:2] = [6, 6]
    items.sort(reverse=True)
    return items, items * 2, items[::-2], items == ns, items > ns, n in items


@program
def list_of_tuples(x):
    pairs = [(i, value * 2) for i, value in enumerate(x) if value != 0]
    if not pairs:
        return pairs, 0
    positions, values = zip(*pairs)
    return pairs, sum(positions) + len(values)


@program
def list_of_dicts(xs):
    records = []
    for x in xs:
        record = {"size": len(x)}
        records.append(record)
        record["peak"] = x.max()
    return records


@program
def list_of_lists_of_numbers(ns):
    groups = []
    for number in ns:
        groups.append([number * i for i in range(number)])
    return groups, sum(len(group) for group in groups)


@program
def boxes_to_an_array(y):
    boxes = []
    for i, value in enumerate(y):
        boxes.append([i, value, value + 1])
    return np.array(boxes)


@program
def tokens_of_two_integer_types(x):
    tokens = [1]
    for value in x:
        tokens.append(np.int32(value))
    return np.array(tokens, np.int32), np.array(tokens, np.int64)[-2:]


@program
def beam_search_in_lists(y, k):
    beams = [(0.0, [0])]
    for value in y:
        grown = []
        for score, path in beams:
            for word in range(3):
                grown.append((score + float(value) * word / (len(path) + word), path + [word]))
        beams = sorted(grown, key=lambda beam: beam[0], reverse=True)[:k]
    return beams[0][1], [score for score, _ in beams]


@program
def table_of_numbers(ns, k):
    best = [0] * (k + 1)
    for number in ns:
        for room in range(k, 0, -1):
            best[room] = max(best[room], best[room - 1] + number)
    return best


@program
def counters_by_run_time_index(ns):
    counts = [0, 0, 0]
    for number in ns:
        counts[number % 3] += 1
    return counts


@program
def optional_elements(x):
    kept = [value if value > 0 else None for value in x]
    return [value for value in kept if value is not None], kept


@program
def run_time_index_into_functions(x, n):
    return [np.tanh, np.abs, lambda v: v + 1, np.negative][n](x)


@program
def tuple_that_grows(xs):
    seen = ()
    for x in xs:
        seen += (x * 2,)
    return seen


@program
def keys_set_on_one_path(x, flag):
    table = {"a": x}
    if flag:
        table["b"] = x * 2
    table.setdefault("c", x + 1)
    return sum(table.values()), len(table), "b" in table, table.get("b", x)


@program
def run_time_key_lookup(n):
    names = {0: 1.5, 1: 2.5, 3: 4.0}
    return names.get(n, -1.0), n in names, n in {0, 5}, names[abs(n) % 2]


@program
def missing_key_fails(n):
    return {3: 1, 0: 2}[n]


@program
def dict_methods(x):
    table = dict(zip("ab", (x, x + 1)), c=1) | {"d": 2}
    ordered = collections.OrderedDict(sorted(table.items(), key=lambda item: item[0], reverse=True))
    grouped = collections.defaultdict(list)
    for key in ordered:
        grouped[key < "c"].append(key)
    same = dict.fromkeys(table, 0) == {key: 0 for key in reversed(table)}
    return ordered.popitem(), table.pop("c"), {**table}, grouped[True], same


@program
def sets(x):
    seen = {1, 2} | set(range(4))
    seen.discard(0)
    seen -= {3}
    return x * len(seen), sorted(seen), {i % 2 for i in range(5)} == {0, 1}


@program
def sliding_window(x):
    window, sums = collections.deque(maxlen=2), []
    for value in x:
        window.append(value)
        sums.append(sum(window, np.float32(0)))
    return sums


@program
def queue_grows_while_it_is_read(k):
    queue = [k]
    for item in queue:
        if item > 1:
            queue.extend([item - 1, item // 2])
    return queue


class Cell(typing.NamedTuple):
    h: np.ndarray
    steps: int = 0

    def next(self):
        return self._replace(h=self.h * 2, steps=self.steps + 1)


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    gain: float
    history: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.history.append(self.gain)


@program
def records(x, n, t):
    cell, settings = Cell(x), Settings(t)
    for _ in range(n):
        cell = cell.next()
        settings = dataclasses.replace(settings, gain=settings.gain + 1)
    space = types.SimpleNamespace(a=1)
    space.a += n
    return cell._asdict(), settings.history, Settings(t) == Settings(0.5), space.a


class Node:
    def __init__(self, value):
        self.value, self.items = value, [value]

    def __add__(self, other):
        return Node(self.value + other)

    def __radd__(self, other):
        return Node(other - self.value)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]

    def __call__(self):
        return self.value

    def __getattr__(self, name):
        if name.startswith("twice_"):
            return getattr(self, name[6:]) * 2
        raise AttributeError(name)

    @classmethod
    def zero(cls):
        return cls(0)

    @staticmethod
    def name():
        return "node"


@program
def special_methods(n, flag):
    node = Node(n) + 1 if flag else 5 + Node(n)
    return node(), node.twice_value, hasattr(node, "other"), list(node), Node.zero().name()


@program
def copies(x, n):
    original = {"list": [x + 0, n], "node": Node(n)}
    shallow, deep = copy.copy(original), copy.deepcopy(original)
    original["list"][0] += 1
    original["node"].items.append(1)
    return shallow["list"], deep["list"], len(shallow["node"]), len(deep["node"])


@program
def buffers_are_swapped(y, k):
    current, spare = y + 0, np.zeros_like(y)
    for _ in range(k):
        spare[:] = current[::-1]
        spare[0] += 1
        current, spare = spare, current
    return current, spare


@program
def writes_through_views(m):
    whole = m + 0
    column, flat = whole[:, 0], whole.reshape(-1)
    for row in whole:
        row += 1
    column *= 2
    flat[:1] = 9
    whole.T[1][-1:] -= 3
    return whole, column, flat


@program
def returned_object(x):
    return Node(x * 2)


@program
def table_of_numbers_is_filled_in(ns, y):
    table = [[0] * (len(y) + 1) for _ in range(len(ns) + 1)]
    for i in range(1, len(ns) + 1):
        for j in range(1, len(y) + 1):
            gain = table[i - 1][j - 1] + int(ns[i - 1] > y[j - 1])
            table[i][j] = max(table[i - 1][j], table[i][j - 1], gain)
    return table


@program
def lists_of_arrays_in_a_list(xs):
    segments, current = [], []
    for x in xs:
        current.append(x[:, None] * x)
        if x[0] > 0:
            segments.append(current)
            current = []
    segments.append(current)
    return [sum([part.sum() for part in segment], np.float32(0)) for segment in segments[::-1]]


@program
def one_list_for_each_row(m):
    outputs = [[] for _ in m]
    for step in range(3):
        for i, row in enumerate(m):
            outputs[i].append(row * step)
    return [np.stack(each) for each in outputs]


@program
def lists_made_on_first_use(m):
    history, signs = collections.defaultdict(list), {}
    for row in m:
        history["total"].append(row.sum())
        history["row"].append(row)
        if row[0] > 0:
            signs.setdefault("up", []).append(row[1])
    return {name: np.stack(values) for name, values in history.items()}, signs.get("up", [])


@program
def records_in_a_list_are_updated(x):
    tracks = []
    for value in x:
        for track in tracks:
            if abs(track["last"] - value) < 3:
                track["last"] = value
                track["count"] += 1
                break
        else:
            tracks.append({"last": value, "count": 1})
    return tracks


@program
def arrays_in_a_list_are_changed_in_place(m):
    rows = [row * 2 for row in m]
    for row in rows:
        row /= 4
    return rows


@program
def graph_search_with_a_set_and_a_queue(ns, k):
    neighbours = [[] for _ in range(k)]
    for i, number in enumerate(ns):
        neighbours[i % k].append(number % k)
    seen, waiting, order = {0}, collections.deque([0]), []
    while waiting:
        order.append(waiting.popleft())
        for other in neighbours[order[-1]]:
            if other not in seen:
                seen.add(other)
                waiting.append(other)
    return order, sorted(seen)


@program
def heap_and_bisection(ns, n):
    heap = []
    for number in ns:
        heapq.heappush(heap, number)
    ordered = [heapq.heappop(heap) for _ in ns]
    return ordered, bisect.bisect_left(ordered, n), heapq.nlargest(2, ns)


@program
def runs_are_collapsed_and_cycled(ns):
    labels = [label for label, _ in itertools.groupby(ns)]
    return labels, list(itertools.islice(itertools.cycle(labels), 5))


@program
def empty_list_gives_a_float64_vector(m, ns):
    rows = [row for row in m if row[0] > 0]
    boxes = np.array(rows, np.float32).reshape(-1, 2)
    return np.array(ns), np.asarray(rows), boxes, np.sum(ns), np.prod(ns)


@program
def type_of_the_result_settles_on_the_first_trip(m):
    widened, flattened = np.zeros(2, np.float32), np.zeros((1, 2), np.float32)
    for row in m:
        widened = widened + np.ones(2)
        flattened = flattened.reshape(-1) + row
    return widened, flattened


@program
def index_is_none_until_found(m):
    best, place = -np.inf, None
    for i, row in enumerate(m):
        if row.sum() > best:
            best, place = row.sum(), i
    return m[place]


@program
def namespace_as_a_result(x):
    return vars(types.SimpleNamespace(doubled=x * 2, count=len(x)))


@program
def list_of_none_is_filled_in(m, n):
    rows = [None] * len(m)
    for i in range(min(n, len(m))):
        rows[i] = m[i] * i
    return np.concatenate(rows)


@program
def records_are_unzipped(m):
    rows, totals = zip(*[(row * 2, float(row.sum())) for row in m])
    return np.stack(rows), np.array(totals)


@program
def ends_of_a_list_are_trimmed(xs, ns):
    return xs[1:], xs[:-1], xs[2:-2], tuple(ns)[1:-1], ns[0:], ns[:0]


@program
def empty_list_on_either_of_two_exits(ns, flag):
    if flag:
        return np.array([1, 2] if len(ns) > 3 else ns)
    return np.array(ns[1:])


@program
def list_is_emptied_before_an_early_return(ns, m):
    left = list(ns)
    for row in m:
        left.pop()
        if row[1] > 0:
            return np.array(left)
    return np.array(left)


test_matches_python = program.test()
