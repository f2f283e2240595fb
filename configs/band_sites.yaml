# The visible and the infrared bands cluster apart, and collaborate on one map.
inputs: {name: raleigh, path: ../sample_data/image.tif}
output: ../out/band_sites

sites:
  by: bands
  groups:
    - [blue, green, red]
    - [nir, swir1, swir2]
clustering: {classes: 6}
products: [report, memberships, uncertainty]
