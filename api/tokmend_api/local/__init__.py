"""The whole daemon on one machine: what `tokmend serve` starts and looks after."""
