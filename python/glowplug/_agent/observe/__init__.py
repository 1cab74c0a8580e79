"""Writes down what a run does, and gives an ordinary process its bytecode."""
