"""What partial labels and crowds share: both are indirect evidence on each row's class."""
