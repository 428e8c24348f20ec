"""Hiding a text and restoring a reply, without torch. `hiding.hide` shows the steps."""
