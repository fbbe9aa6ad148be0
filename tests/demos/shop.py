"""The demo's shop, for tests that make other calls than its script does."""

from toolcrib.demos.shop import POLICY, set_up

__all__ = ["POLICY", "set_up"]
