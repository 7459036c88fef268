# A GitHub Actions workflow that stops a change to your agent's turn-taking if it breaks your limits.
#
# Copy it to .github/workflows/turn-taking.yml. It expects these in your repository:
#
#   requirements-turnlab.txt   one line that installs turnlab from your wheel or git URL, at a fixed version
#   turn-taking/calls/         reference calls, here through Git LFS, with a calls.csv that says who called
#   turn-taking/frontier.yaml  the setting to check, such as "runtime: livekit" and "today: 0.8"
#   turn-taking/rules.yaml     your limits; see docs/runs.md
#
# If the calls may not be kept in the repository, add a step that fetches them into turn-taking/calls/.
name: Turn-taking gate

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Install turnlab
        run: |
          pip install torch torchaudio --index-url https://download.pytorch.org/whl/cpu
          pip install -r requirements-turnlab.txt
          echo "TURNLAB_CACHE=$RUNNER_TEMP/turnlab-cache" >> "$GITHUB_ENV"

      # The cache holds what was computed from the calls, such as decoded audio. Every workflow of the
      # repository can read it, so leave this step out if they may not all hear the calls.
      - name: Keep the models' answers between jobs
        uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/turnlab-cache
          key: turnlab-${{ hashFiles('requirements-turnlab.txt', 'turn-taking/**') }}
          restore-keys: turnlab-

      # "fixed" measures exactly the given setting. "private" keeps callers out of the uploaded report.
      - name: Measure the setting
        run: >
          turnlab run frontier -f turn-taking/frontier.yaml
          -p corpus turn-taking/calls -p fixed true -p private true --out runs/gate

      - name: Check it against the rules
        run: turnlab gate runs/gate --rules turn-taking/rules.yaml

      - name: Keep the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: turn-taking-report
          path: runs/gate/report.html
