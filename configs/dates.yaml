# One map from eight cloudy dates and a DEM. Make them first, with: python configs/simulate_dates.py
# For your own, `dates` takes anything that `inputs` does, such as s2/*.SAFE or a saved STAC search.
inputs:
  - name: raleigh
    dates: ../out/simulated/dates/*.tif
    layers:
      - {path: ../out/simulated/dem.tif, kind: terrain}
output: ../out/dates

samples: samples.csv
reference:
  path: ../sample_data/reference.tif
  classes: {Developed: 1, Fields: [2, 3], Forest: [4, 5], Water: 6}
  ignore: 7

products: [report, composite, uncertainty]
