"""One reader for each file format. `registry` lists them, and explains how to add one."""
