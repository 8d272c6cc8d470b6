"""From a command line to checked, typed jobs. Only this package sees Hydra."""
