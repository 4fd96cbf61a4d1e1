# In a checkout: conda env create -f environment.yml && conda activate divcore
name: divcore
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pytorch-cpu=2.13.0
  - pip
  - pip:  # Snakemake and the other dependencies come with divcore
      - --constraint constraints.txt
      - --editable .
