"""Phase contrast: an image and a velocity from velocity-encoded k-space.

Inside, fields have the axes (phase, component or encoding, *space), with three of space.
Velocities are in units of venc, and an image's bright voxels are 1.
"""
