from tests.support.machine import machine, other_copy

__all__ = ["machine", "other_copy"]
