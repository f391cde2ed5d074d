"""What `cel.minimize` is made of: its methods, its results and their derivatives."""
