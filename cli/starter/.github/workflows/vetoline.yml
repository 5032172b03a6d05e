# Tests the graders and the policy, and then gates the release. The judges are paid only once the
# free checks have held.
#
# candidate.jsonl stands for your application's outputs. Add a step that writes it anew, before
# "Grade the candidate".
#
# In the repository's settings, under "Secrets and variables", set:
#   the variable VETOLINE_PACKAGE, to what pip should install: git+URL@TAG, or a wheel's URL
#   the secret OPENAI_API_KEY
#   the variable OPENAI_BASE_URL, if the judges are not at OpenAI
name: vetoline

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: vetoline-${{ github.ref }}
  cancel-in-progress: true

env:
  PACKAGE: ${{ vars.VETOLINE_PACKAGE }}

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "${PACKAGE:?Set the repository variable VETOLINE_PACKAGE}"
      - name: Validate graders, policy and templates
        run: vetoline check calibration.jsonl
      - name: Calibrate the checks
        run: >-
          vetoline calibrate calibration.jsonl --checks-only --fail-on false-accept
          --out results/checks.jsonl --junit results/checks.xml --markdown results/checks.md
      - name: Show the report
        if: ${{ !cancelled() && hashFiles('results/*.md') != '' }}
        run: cat results/*.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: vetoline-checks
          path: results/

  judges:
    needs: checks
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      OPENAI_BASE_URL: ${{ vars.OPENAI_BASE_URL || 'https://api.openai.com/v1' }}
      HAS_KEY: ${{ secrets.OPENAI_API_KEY != '' }}
    steps:
      # It fails, because GitHub takes a job that was skipped to have passed.
      - name: Say what was not run
        if: ${{ env.HAS_KEY != 'true' }}
        run: |
          message="NOT RUN: the judges' calibration, the comparison with the base branch, the candidate's grading and the gate. This run has no OPENAI_API_KEY, as a pull request from a fork or from Dependabot never does. A maintainer can run them by pushing it to a branch of this repository."
          echo "$message" >> "$GITHUB_STEP_SUMMARY"
          echo "::error::$message"
          exit 1
      - uses: actions/checkout@v6
      - uses: actions/checkout@v6
        if: ${{ github.event_name == 'pull_request' }}
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "$PACKAGE"
      - name: Reuse the judges' answers within a pull request
        if: ${{ github.event_name == 'pull_request' }}
        uses: actions/cache@v5
        with:
          path: .vetoline
          key: vetoline-${{ hashFiles('graders.yaml', 'calibration.jsonl', 'candidate.jsonl') }}
          restore-keys: vetoline-
      - name: Calibrate the judges and the policy
        id: calibrate
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: >-
          vetoline calibrate calibration.jsonl --fail-on false-accept:disposition
          --out results/calibrate.jsonl --junit results/calibrate.xml
          --markdown results/calibrate.md --html results/calibrate.html
      - name: Compare with the base branch
        if: ${{ !cancelled() && steps.calibrate.outcome != 'skipped' && hashFiles('base/graders.yaml') != '' }}
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: >-
          vetoline compare calibration.jsonl --graders base/graders.yaml --policy base/policy.json
          --new-graders graders.yaml --new-policy policy.json --approved approved-changes.yaml
          --junit results/compare.xml --markdown results/compare.md --html results/compare.html
          --json > results/compare.json
      - name: Grade the candidate
        id: grade
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: vetoline grade candidate.jsonl --out results/candidate.jsonl
      - name: Gate the release
        if: ${{ !cancelled() && steps.grade.outcome != 'skipped' }}
        run: >-
          vetoline gate --junit results/gate.xml --markdown results/gate.md --html results/gate.html
      - name: Show the reports
        if: ${{ !cancelled() && hashFiles('results/*.md') != '' }}
        run: cat results/*.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: vetoline-judges
          path: |
            results/
            graders.calibration.json
