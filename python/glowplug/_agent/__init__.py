"""What glowplug runs inside an interpreter. The native library carries these files; boot.py loads them.

The agent shares a process with the user's program, so it imports only modules that are built into Python, and only
at the top of a file.
"""
