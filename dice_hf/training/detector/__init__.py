"""The stages that make a detector. No decoder takes part."""
