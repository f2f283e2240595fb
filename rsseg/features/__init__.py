"""From granules to what is clustered: one radiometric scale for all scenes, and the views of each granule."""
