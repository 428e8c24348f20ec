"""Finds what names a group, and where the flow takes it. No decoder takes part."""
