"""The shapes of record that are recognised. A new one is a module and a line in `known`."""
