# ruff: noqa: N999
"""Names the module that zestmq imports by a string, which PyInstaller cannot follow."""

hiddenimports = ["zestmq._backend"]
