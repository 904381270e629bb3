name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    name: ${{ matrix.system }}, Python ${{ matrix.python }}
    strategy:
      fail-fast: false
      matrix:
        system: [Linux, macOS]
        python: ["3.11", "3.15"]
    runs-on: ${{ matrix.system == 'Linux' && 'ubuntu-24.04' || 'macos-15' }}
    timeout-minutes: 45
    # Debian, whose packages `.ci/run` installs. The soak needs to make namespaces and mounts.
    container:
      image: ${{ matrix.system == 'Linux' && format('python:{0}', matrix.python) || '' }}
      options: --init --shm-size 1g --cap-add SYS_ADMIN --cap-add NET_ADMIN --cap-add SYS_PTRACE --security-opt apparmor=unconfined
    steps:
      - uses: actions/checkout@v6
        with:
          # The upgrade tests run an earlier release.
          fetch-depth: 0
          persist-credentials: false
      - if: matrix.system == 'Linux'
        run: git config --system safe.directory "$GITHUB_WORKSPACE"
      - if: matrix.system == 'macOS'
        uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
