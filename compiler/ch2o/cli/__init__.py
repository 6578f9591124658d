"""The `ch2o` command."""
