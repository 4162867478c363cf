"""The formats that are built in, a file for each."""
