"""The generator behind `divcore.DIV` and how it is trained. docs/method.md explains the design."""
