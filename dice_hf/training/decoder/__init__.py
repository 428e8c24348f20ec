"""The stages that fit one decoder to a detector: word scope's distillation, and sentence scope."""
