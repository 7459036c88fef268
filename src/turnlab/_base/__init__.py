"""What every part uses: errors, checks, wording, files and the parallel map. All of it is private."""
