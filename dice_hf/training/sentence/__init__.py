"""The stages of sentence scope: its VAE, and the distillation that makes its decoder obey the latent."""
