# Maps the sample scene as four collaborating regions, and assesses the map against a 1996 land-class map.
# Run with: rsseg run configs/quickstart.yaml
inputs: {name: raleigh, path: ../sample_data/image.tif}
output: ../out/quickstart

sites: {by: regions, grid: [2, 2]}
clustering: {classes: 5}

reference:
  path: ../sample_data/reference.tif
  classes:
    Developed: 1
    Fields: [2, 3]
    Shrubland: 4
    Forest: 5
    Water: 6
  ignore: 7   # sediment: 0.1% of the scene
