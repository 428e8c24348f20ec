"""The stage that fits one decoder to a detector in word scope, and the samples that it learns from."""
