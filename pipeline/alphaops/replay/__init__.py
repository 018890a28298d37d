"""Replays programs over an episode under declared execution rules."""
