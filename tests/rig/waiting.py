"""Waiting for conditions, so that nothing depends on how fast the machine is."""
import time
from typing import Callable, Optional, TypeVar

Result = TypeVar("Result")

PATIENCE = 60.0


def wait_until(condition: Callable[[], Optional[Result]], what: str = "a condition",
               timeout: float = PATIENCE, interval: float = 0.02) -> Result:
    """Returns the condition's first true result."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
