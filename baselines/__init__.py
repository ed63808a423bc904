"""The methods that MFCN is compared with, one to a file."""
