# In a checkout: conda env create -f environment.yml && conda activate divcore
# `snakemake --sdm conda` builds the environment of its jobs from this file too.
name: divcore
channels: [conda-forge]
dependencies:
  - python=3.11
  - pytorch-cpu=2.13.0
  - pip
  - pip:  # Snakemake and the other dependencies come with divcore
      - --constraint constraints.txt
      - --editable .
