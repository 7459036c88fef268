# turnlab rules, format 1
max_violations: 0
