"""Files in and out: bounded readers and atomic writers."""
