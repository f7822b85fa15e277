"""Estimated time: the cost of one launch or copy, and the timeline of a whole run."""
