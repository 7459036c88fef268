# turnlab batch, format 1
runs:
  - notebook: timer.ipynb
    name: plain
    parameters: {corpus: labels}
    matrix:
      timeout: [0.3, 2.0]
