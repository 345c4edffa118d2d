name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-14]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: auto
      - name: Run the demo from the wheel, outside the checkout
        working-directory: ${{ runner.temp }}
        run: |
          python -m pip install "$GITHUB_WORKSPACE"/dist/*.whl
          recsys demo
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist

  image:
    strategy:
      matrix:
        include:
          - { file: compose.yaml, service: recsys }
          - { file: compose.several.yaml, service: api-0 }
    runs-on: ubuntu-24.04
    env:
      COMPOSE_FILE: ${{ matrix.file }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the image, and wait until its health check passes
        run: |
          RECSYS_API_KEY=$(openssl rand -hex 16)
          STORE_SECRET=$(openssl rand -hex 16)
          export RECSYS_API_KEY STORE_SECRET
          docker compose up --build --wait --wait-timeout 300
          docker compose exec -T ${{ matrix.service }} recsys status
