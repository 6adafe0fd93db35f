"""How long to leave another service alone."""

MAX_WAIT_S = 3600  # whatever it asks for


def backoff_s(earlier_failures: int, first_s: float = 5, longest_s: float = 300) -> float:
    """5, 10, 20, 40, 80, 160, 300, 300…"""
    return min(longest_s, first_s * (1 << min(earlier_failures, 20)))
