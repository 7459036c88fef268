runs: []
