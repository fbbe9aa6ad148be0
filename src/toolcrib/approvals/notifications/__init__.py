"""Telling people and outside systems that a call is waiting."""
