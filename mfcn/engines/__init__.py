"""Running a network fast on a device, with the result of its plain form."""
