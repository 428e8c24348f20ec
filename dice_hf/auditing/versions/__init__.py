"""One document written again for each group. No detector takes part, so these can test one."""
