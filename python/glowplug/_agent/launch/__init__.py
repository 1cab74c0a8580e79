"""Makes a resumed snapshot into the command that was asked for, runs it and ends it."""
