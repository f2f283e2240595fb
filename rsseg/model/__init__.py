"""From granules to classes: features, fitting, the saved model and painting."""
