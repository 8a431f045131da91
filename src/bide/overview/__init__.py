"""Everything that is going on, as one kind of item, for `bide status` and the commands that take any id."""
