"""`add-attribute`: fits one more head on a detector's frozen latents, with its own router and codebook."""
