"""Starts PyTorch and other GPU programs at once. The `glowplug` command needs nothing from this package."""
