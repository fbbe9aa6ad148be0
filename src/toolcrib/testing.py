"""For testing a program that uses toolcrib, with no model, SDK or key."""

from toolcrib.agent.apis.scripted import ScriptedModel

__all__ = ["ScriptedModel"]
