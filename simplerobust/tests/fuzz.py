"""A seeded mutation fuzzer: a parser must read each damaged file, or refuse it with an `InputError` of one line.

``FUZZ_SECONDS=600 pytest -k fuzz`` gives each parser that many CPU seconds, and ``FUZZ_SEED`` other mutations.
"""

import os
import random
import re
import resource
import struct
import time
from contextlib import contextmanager
from pathlib import Path

from simplerobust.errors import InputError

MEMORY_BYTES = 2**30  # of address space, beyond what the process has when fuzzing starts
SLOWEST_SECONDS = 10
_WORDS = [
    *b"0 1 -1 2 0.5 -0 nan inf -inf 1e308 1e-320 1e40 4294967296 18446744073709551616 1,5 0x10 None null true".split(),
    *rb"""" ' "" [ ] [] [1,2] { } @ 0@ # _ , ; : = .. / \ <b> %s {0}""".split(),
    *(b"", b" ", b"\t", b"\n", b"\r", b"\0", b"\xff", "Å\u2028²".encode(), b"9" * 5000, b"[" * 5000),
]
_INTEGERS = [0, 1, -1, 2, 3, 12, 255, 2**15, 2**16 - 1, 2**24, 2**31 - 1, -(2**31)]
_FLOATS = [0.0, -1.0, 1e-42, 1e-20, 1e20, 3e38, float("inf"), float("nan")]


def _mutated(rng, data, other):
    """`data` with one fault, to which `other` may lend a part."""
    place = rng.randrange(min(len(data), rng.choice([256, len(data)])) + 1)  # headers matter most
    kind = rng.randrange(10)
    if kind == 0:
        return data[:place] + rng.randbytes(1) + data[place + 1 :]
    if kind == 1:
        return data[:place] + rng.choice([b"", data[place + rng.randrange(64) :], other[rng.randrange(len(other)) :]])
    if kind == 2:
        return data[:place] + rng.choice(_WORDS) + data[place:]
    if kind == 3 or (kind < 8 and b"\0" in data[:2048]):
        place -= place % 4
        number = rng.choice([struct.pack("<i", rng.choice(_INTEGERS)), struct.pack("<f", rng.choice(_FLOATS))])
        return data[:place] + number + data[place + 4 :]
    # A word or a line is replaced, repeated or dropped, which keeps most files well formed enough to be read deeply.
    pattern = rb"[^\n]*\n" if kind == 9 else rb"[^\s,:'\"()\[\]]+"
    parts, spares = list(re.finditer(pattern, data[:65536])), re.findall(pattern, other[:65536])
    if not parts or not spares:
        return data
    part = rng.choice(parts)
    new = rng.choice([rng.choice(spares), part[0] * 2, b""] if kind >= 8 else _WORDS)
    if kind == 7:
        return data.replace(part[0], new, 100)
    return data[: part.start()] + new + data[part.end() :]


@contextmanager
def _memory_cap():
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if (status := Path("/proc/self/statm")).exists():  # only Linux enforces the limit
        cap = int(status.read_text().split()[0]) * resource.getpagesize() + MEMORY_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (cap if soft == resource.RLIM_INFINITY else min(cap, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def fuzz(parse, path, samples, cases=200):
    """Call `parse(path)` on damaged copies of `samples`, the bytes of valid files. A failure leaves its file there."""
    for sample in samples:
        path.write_bytes(sample)
        parse(path)
    rng, seconds = random.Random(int(os.environ.get("FUZZ_SEED", 0))), float(os.environ.get("FUZZ_SECONDS", 0))
    count, refused, end = 0, 0, time.process_time() + seconds
    with _memory_cap():
        while count < cases or time.process_time() < end:
            data = rng.choice(samples)
            for _ in range(rng.choice([1, 1, 2, 4])):
                data = _mutated(rng, data, rng.choice(samples))
            path.write_bytes(data)
            count, start = count + 1, time.process_time()
            try:
                parse(path)
            except InputError as error:
                refused += 1
                assert str(error) and "\n" not in str(error), f"case {count}, {path}: the message is not one line"
            except Exception as error:
                raise AssertionError(f"case {count}, left in {path}, raised {type(error).__name__}") from error
            assert time.process_time() - start < SLOWEST_SECONDS, f"case {count}, left in {path}, is slow"
    assert refused, "no damage was noticed"
    print(f"{path.name}: {count} cases, {refused} refused")
