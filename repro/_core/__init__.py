"""What every package may use: checks, memory, precision, devices, pytrees and progress."""
