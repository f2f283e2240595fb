# A batch under one legend, named by samples. The sample image stands in for both scenes:
# put your own here, for example `inputs: scenes/*.tif`.
inputs:
  - {name: first, path: ../sample_data/image.tif}
  - {name: second, path: ../sample_data/image.tif}
output: ../out/batch

samples: {path: samples.csv, scene: first}
reference:
  path: ../sample_data/reference.tif
  classes: {Developed: 1, Fields: [2, 3], Forest: [4, 5], Water: 6}
  ignore: 7

products: [report, polygons, mosaic]
min_area_ha: 0.5
