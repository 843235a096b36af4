"""Compiles the Cython kernels. The package's metadata is in setup.cfg."""

from Cython.Build import cythonize
from setuptools import setup

setup(ext_modules=cythonize("mpirna/**/*.pyx"))
