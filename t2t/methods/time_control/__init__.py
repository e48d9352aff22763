"""Time Control (Wang et al. 2022): a text's plan is a Brownian bridge of sentence latents."""
