"""Every byte passes through here: between ranks in `peers`, to and from the host in `host`."""
