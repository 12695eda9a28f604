# Tests of the drivers and their switches on real servers.
