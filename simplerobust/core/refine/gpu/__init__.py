"""CUDA kernels, in numba, behind `device.Device`. They need the extra ``gpu``.

Only the loops over samples are written anew, because a GPU gives each sample a thread where the CPU
vectorises along rows. The steps of a search and its scores are the CPU's own functions.
"""
