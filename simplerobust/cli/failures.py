"""The failures that a user can put right."""

from simplerobust.errors import InputError

EXPECTED = (InputError, OSError, MemoryError)


def explained(error: Exception) -> str:
    return "Out of memory: use fewer --threads, or a smaller box." if isinstance(error, MemoryError) else str(error)
