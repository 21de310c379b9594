"""Every feature as a user calls it, through each interface and at three sizes."""
