from tests.support.machine import machine

__all__ = ["machine"]
