"""Granules: a scene's superpixels, with their statistics and their neighbours.

`tiles.Tiling` granulates a scene tile by tile, through `slic`, `connect`, `measure` and `thin_features`.
`store.open_store` keeps the resulting tables, and `sample.draw_sample` draws from them what clustering needs.
With `features.vision`, `embedding` adds what the pretrained model of `network` sees at each granule.
"""
