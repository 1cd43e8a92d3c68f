"""The probe: collects garbage, and finds what holds the sampled blocks.

It runs none of the job's code. So it reaches every object through its built-in base, never hashes
or compares one, and keeps only ids from one probe to the next.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import gc
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

    # The agent and glue.py put these among the globals.
    def seconds_left() -> float: ...
    def report_collection(outcome: int, objects: int, types: str) -> None: ...
    def report_holder(*fields: object) -> None: ...
    def search_heap(*arguments: object) -> bytes: ...
    def sample_at(address: int) -> tuple[int, int] | None: ...
    def local_at(frame: FrameType, index: int) -> Any: ...
    def instance_dict(instance: object) -> dict[Any, Any] | None: ...
    def make_young(objects: list[object]) -> None: ...
    def is_importing() -> bool: ...
    def is_the_jobs(error: Exception) -> bool: ...


COLLECTED, COLLECTOR_OFF, TOO_SLOW, IMPORTING, TRACED = range(5)
# A collection cannot be cut short, so it starts only if this estimate fits.
SECONDS_A_BLOCK = 2.5e-7
LONGEST_SEARCH = 0.25
MOST_NODES = 30_000
MOST_HOLDERS = 48
MOST_GRAPHS = 8
LEAST_ITEMS = 8
HAS_FAST_LOCALS = 1

Module = type(sys)
Function = type(lambda: None)
Cell = type((lambda value: lambda: value)(0).__closure__[0])  # type: ignore[index]
LruCache = getattr(sys.modules.get("_functools"), "_lru_cache_wrapper", None)
MODULE_DICT = vars(Module)["__dict__"]
Slot = type(MODULE_DICT)
PLAIN = (int, float, bool, str, bytes, bytearray, list, tuple, dict, set, type(None))

# From the search before: items by id, and items and nodes by path, since a holder may be replaced.
earlier_items: dict[int, int] = {}
earlier_counts: dict[str, tuple[int, int]] = {}
collected = False
search_seconds = 0.0


def of_type(kind: type, field: str) -> "Any":
    return type.__dict__[field].__get__(kind)


def type_name(thing: object) -> str:
    return str(of_type(type(thing), "__name__"))


def module_dict(module: object) -> "dict[str, Any]":
    is_module = issubclass(type(module), Module)
    return MODULE_DICT.__get__(module) if is_module else {}


def loaded(module: str, name: str) -> "Any":
    return module_dict(sys.modules.get(module)).get(name)


def collect() -> None:
    global collected
    flags, start = gc.get_debug(), len(gc.garbage)
    if not gc.isenabled() or gc.get_threshold()[0] == 0 or flags & gc.DEBUG_SAVEALL:
        report_collection(COLLECTOR_OFF, 0, "")
        return
    # A second search tells more than a second collection, so time is kept for it.
    if sys.getallocatedblocks() * SECONDS_A_BLOCK > seconds_left() - (
        LONGEST_SEARCH if collected else 0
    ):
        return
    collected = True
    # Saving the garbage shows its types. Made young again, it is freed by a quick collection.
    gc.set_debug(flags | gc.DEBUG_SAVEALL)
    try:
        found = gc.collect()
    finally:
        gc.set_debug(flags)
        saved = gc.garbage[start:]
        del gc.garbage[start:]
    counts: dict[str, int] = {}
    for name in map(type_name, saved[:: 1 + len(saved) // 20_000]):
        counts[name] = counts.get(name, 0) + 1
    make_young(saved)
    gc.collect(0)
    common = ("dict", "tuple", "list", "cell")
    names = sorted(counts, key=lambda name: (name in common, -counts[name]))
    report_collection(COLLECTED, found, ", ".join(names[:4]))


def locals_of(frame: "FrameType") -> "Iterator[tuple[str, object]]":
    """Before 3.13, `f_locals` leaves a copy on the frame, which would keep the values alive."""
    code = frame.f_code
    if not code.co_flags & HAS_FAST_LOCALS:
        return
    if sys.version_info >= (3, 13):
        yield from frame.f_locals.items()
        return
    shared = code.co_varnames if sys.version_info >= (3, 11) else ()
    cells = [name for name in code.co_cellvars if name not in shared]
    for index, name in enumerate([*code.co_varnames, *cells, *code.co_freevars]):
        yield name, local_at(frame, index)


def is_installed(file: object) -> bool:
    return type(file) is not str or "/lib/python3" in file or "-packages/" in file


def find_roots() -> "tuple[list[object], list[tuple[str, str]], int]":
    """Returns namespaces, each one's prefix and place, and how many to search first."""
    own: list[tuple[object, str, str]] = []
    running: list[tuple[object, str, str]] = []
    installed: list[tuple[object, str, str]] = []
    for name, module in list(sys.modules.items()):
        if (names := module_dict(module)) and type(name) is str:
            is_own = name == "__main__" or not is_installed(names.get("__file__"))
            prefix = "" if name in ("__main__", "__mp_main__") else name
            (own if is_own else installed).append((names, prefix, ""))
    known = {id(names) for names, _, _ in own + installed}
    frame: FrameType | None
    # One variable, which ends as None: a frame of ours among its own locals would be a cycle.
    for frame in sys._current_frames().values():
        frames: list[FrameType] = []
        while frame is not None:
            if frame.f_code.co_filename != "<ebbline>":
                frames.append(frame)
            frame = frame.f_back
        for outer in reversed(frames):
            is_own = not is_installed(outer.f_code.co_filename)
            place = f", a local of {outer.f_code.co_name}()"
            (own if is_own else running).append((dict(locals_of(outer)), "", place))
            if id(outer.f_globals) not in known:
                known.add(id(outer.f_globals))
                (own if is_own else installed).append((outer.f_globals, "", ""))
    everything = own + running + installed
    return [root[0] for root in everything], [root[1:] for root in everything], len(own + running)


def key_of(mapping: "dict[Any, Any] | None", value: object) -> "Any":
    for key, other in list(dict.items(mapping)) if mapping is not None else ():
        if other is value:
            return key
    return None


def attribute_of(owner: object, value: object) -> "str | None":
    if type(name := key_of(instance_dict(owner), value)) is str:
        return name
    for base in of_type(type(owner), "__mro__"):
        for name, slot in of_type(base, "__dict__").items():
            try:
                if type(slot) is Slot and slot.__get__(owner) is value:
                    return str(name)
            except AttributeError:
                continue
    return None


def is_namespace(owner: object, value: object) -> bool:
    if type(value) is not dict or issubclass(type(owner), (list, tuple, dict)):
        return False
    return issubclass(type(owner), type) or instance_dict(owner) is value


class Paths:
    """The objects that lead to sampled blocks and to tensors. A position names each."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.sized: tuple[Any, ...] = (
            list,
            dict,
            set,
            tuple,
            bytearray,
            loaded("_collections", "deque") or list,
        )
        self.tensor, self.array = loaded("torch", "Tensor"), loaded("numpy", "ndarray")
        self.tensor_types = [self.tensor, loaded("torch.nn.parameter", "Parameter")]
        roots, self.origins, own = find_roots()
        seconds = min(seconds_left() / 2, LONGEST_SEARCH)
        blocks = sys.getallocatedblocks()
        table = search_heap(
            roots, own, self.objects, self.tensor_types, self.array, blocks, seconds
        )
        numbers = memoryview(table).cast("q").tolist()
        split = 4 * len(self.objects)
        self.parents = numbers[1:split:4]
        self.hits = list(
            zip(numbers[split::4], numbers[split + 2 :: 4], numbers[split + 3 :: 4], strict=True)
        )
        self.items = [self.count_items(thing) for thing in self.objects]
        self.holders = self.choose_holders()

    def count_items(self, thing: object) -> int:
        if issubclass(kind := type(thing), self.sized):
            return next(int(base.__len__(thing)) for base in self.sized if issubclass(kind, base))
        return -1

    def gained(self, position: int) -> int:
        items = self.items[position]
        return items - earlier_items.get(id(self.objects[position]), items)

    def choose_holders(self) -> "list[int]":
        """For each object: the nearest container above it that has grown, or else the longest, or
        else the head of the linked list that it is in, or else itself."""
        count = len(self.objects)
        grown, longest, heads = [-1] * count, [-1] * count, list(range(count))
        for position, parent in enumerate(self.parents):
            if parent < 0:
                continue
            thing, items = self.objects[position], self.items[position]
            grown[position], longest[position] = grown[parent], longest[parent]
            if items > 0 and self.gained(position) > 0:
                grown[position] = position
            least = self.items[longest[parent]] if longest[parent] >= 0 else LEAST_ITEMS - 1
            if (
                items > least
                and type(thing) is not bytearray
                and not is_namespace(self.objects[parent], thing)
            ):
                longest[position] = position
            if heads[parent] != parent or type(self.objects[parent]) is LruCache:
                heads[position] = heads[parent]
            for above in (parent, self.parents[parent]):
                if items < 0 and above >= 0 and type(self.objects[above]) is type(thing):
                    heads[position] = heads[above]
        return [
            next(one for one in choices if one >= 0)
            for choices in zip(grown, longest, heads, strict=True)
        ]

    def name(self, position: int) -> "tuple[str, str]":
        """Returns `Trainer.history`, and `trainer.history, a local of main()`."""
        chain = [self.objects[position]]
        while (parent := self.parents[position]) >= 0:
            position = parent
            chain.insert(0, self.objects[position])
        prefix, place = self.origins[position]
        short = path = prefix
        for index in range(1, len(chain)):
            step, owner = name_step(chain, index)
            if owner is not None and not issubclass(type(owner), (Module, Function)):
                is_class = issubclass(type(owner), type)
                short = of_type(owner, "__name__") if is_class else type_name(owner)
            short, path = short + step, path + step
        return short.removeprefix("."), path.removeprefix(".") + place


def name_step(chain: "list[Any]", index: int) -> "tuple[str, Any]":
    """Names the way from `chain[index - 1]` to `chain[index]`, and the owner of that attribute."""
    parent, child = chain[index - 1], chain[index]
    above = chain[index - 2] if index > 1 else None
    if type(parent) is Cell or is_namespace(parent, child):
        return "", None
    if type(parent) is Function and parent.__closure__ is child:
        return ".<closure>", None
    if type(above) is Function and above.__closure__ is parent:
        position = [cell is child for cell in parent or ()].index(True)
        return "." + above.__code__.co_freevars[position], None
    if issubclass(type(parent), dict) and (key := key_of(parent, child)) is not None:
        if type(key) is str and (index == 1 or is_namespace(above, parent)):
            return "." + key, above
        return (f"[{key!r:.40}]" if type(key) is str or type(key) is int else "[...]"), None
    for base in (list, tuple):
        if issubclass(type(parent), base):
            sequence: Any = base
            return f"[{[item is child for item in sequence.__iter__(parent)].index(True)}]", None
    if type(parent) is LruCache:
        return ".<cache>", None
    if child is type(parent):
        return ".__class__", None
    name = attribute_of(parent, child)
    return (f".{name}", parent) if name else (f".<{type_name(child)}>", None)


class Tally:
    def __init__(self) -> None:
        self.bytes = 0
        self.array_bytes = 0
        self.is_opaque = False


def count_nodes(start: "Any", seen: "dict[int, object]") -> int:
    waiting, before = [start], len(seen)
    while waiting and len(seen) < MOST_NODES:
        node = waiting.pop()
        if node is not None and id(node) not in seen:
            seen[id(node)] = node
            waiting += [following for following, _ in node.next_functions]
    return len(seen) - before


def inspect_tensors(paths: Paths, sizes: "dict[int, int]", nodes: "dict[int, int]") -> None:
    """Adds the samples of tensors' storages, and counts the autograd nodes behind each holder."""
    storages: set[int] = set()
    seen: dict[int, object] = {}
    with loaded("torch._C", "DisableTorchFunction")():
        for position, tensor in enumerate(paths.objects):
            if not any(type(tensor) is kind for kind in paths.tensor_types) or seconds_left() < 0:
                continue
            try:
                width = tensor.element_size()
                storage = tensor.data_ptr() - tensor.storage_offset() * width
                sizes[position] = tensor.numel() * width
                if storage not in storages and (sample := sample_at(storage)):
                    storages.add(storage)
                    paths.hits.append((position, *sample))
                # Asking a view for its node may build one.
                if not tensor._is_view() and tensor.grad_fn is not None:
                    holder = paths.holders[position]
                    nodes[holder] = nodes.get(holder, 0) + count_nodes(tensor.grad_fn, seen)
            except RuntimeError as error:  # a sparse or wrapped tensor has no plain storage
                if is_the_jobs(error):
                    raise


def find_holders() -> None:
    paths = Paths()
    sizes: dict[int, int] = {}
    nodes: dict[int, int] = {}
    for position, thing in enumerate(paths.objects):
        if type(thing) is paths.array:
            # Of a view and its base, the job holds the view.
            sizes[position] = sizes.get(paths.parents[position], thing.nbytes)
    if paths.tensor is not None:
        inspect_tensors(paths, sizes, nodes)

    tallies: dict[int, dict[int, Tally]] = {holder: {-1: Tally()} for holder in nodes}
    for position, slot, weight in paths.hits:
        tally = tallies.setdefault(paths.holders[position], {}).setdefault(slot, Tally())
        tally.bytes += weight
        tally.array_bytes = max(tally.array_bytes, sizes.get(position, 0))
        tally.is_opaque |= not any(type(paths.objects[position]) is kind for kind in PLAIN)

    def interest(holder: int) -> "tuple[bool, int]":
        is_telling = paths.gained(holder) > 0 or nodes.get(holder, 0) > 100
        return is_telling, sum(tally.bytes for tally in tallies[holder].values())

    for own in (earlier_items, earlier_counts):
        tallies = {one: tallies[one] for one in tallies if paths.objects[one] is not own}
    # A graph that is still small must be counted now, or the next search could not see it grow.
    graphs = sorted(tallies.keys() & nodes, key=nodes.__getitem__, reverse=True)[:MOST_GRAPHS]
    largest = sorted(tallies, key=interest, reverse=True)[:MOST_HOLDERS]
    before, met = earlier_counts.copy(), set()
    for holder in dict.fromkeys(graphs + largest):
        try:
            names = (*paths.name(holder), type_name(paths.objects[holder]))
        except ValueError as error:  # another thread has changed the path
            if is_the_jobs(error):
                raise
            continue
        items, graph = paths.items[holder], nodes.get(holder, 0)
        old_items, old_graph = before.get(names[1], (items - paths.gained(holder), graph))
        earlier_counts[names[1]] = items, graph
        # Long keys are cut and odd ones left out, so a path that two holders share tells nothing.
        if names[1] in met:
            del earlier_counts[names[1]]
        met.add(names[1])
        counts = (items, items - old_items, graph, graph - old_graph)
        texts = [name.encode(errors="replace").decode().replace("\0", "") for name in names]
        for slot, tally in tallies[holder].items():
            report_holder(slot, tally.bytes, *counts, tally.array_bytes, tally.is_opaque, *texts)
        if seconds_left() < 0:
            break
    earlier_items.clear()
    earlier_items.update(
        (id(thing), items)
        for thing, items in zip(paths.objects, paths.items, strict=True)
        if items > 1
    )


def probe() -> None:
    global search_seconds
    if sys.gettrace() is not None:
        report_collection(TRACED, 0, "")
        return
    if is_importing():
        report_collection(IMPORTING, 0, "")
        return
    # In this order, or the search's own objects would set off the job's collector.
    collect()
    # A search that is cut short would replace the answers of a whole one.
    if (left := seconds_left()) > max(0.1, search_seconds):
        find_holders()
        search_seconds = min(left - seconds_left(), 2 * LONGEST_SEARCH)
