"""Every private name of another library that this one relies on, a file for each library."""
