"""What a user should know of a run's scenes and classes before trusting its maps."""

from rsseg.core.files import Json

_MUCH_CLOUD_PCT, _MUCH_UNFAMILIAR_PCT = 5, 20


def of_scene(report: Json) -> list[str]:
    scene, unfamiliar = report["scene"], report["legend_fit"]["unfamiliar_pct"]
    notes = list(scene["notes"])
    if (scene["cloud_pct"] or 0) >= _MUCH_CLOUD_PCT:
        notes.append(f"{scene['cloud_pct']:.0f}% of it is masked as cloud or shadow.")
    if unfamiliar >= _MUCH_UNFAMILIAR_PCT:
        notes.append(
            f"{unfamiliar:.0f}% of it is unlike every class, so the legend may not suit it. Fit with samples from it "
            "or more classes; or, for like cover in another season, with `features.scale: per_scene`."
        )
    return [f"{scene['name']}: {note}" for note in notes]


def of_classes(pooled: Json) -> list[str]:
    absent = [entry["name"] for entry in pooled["areas"]["classes"] if not entry["pixels"]]
    if not absent:
        return []
    return [f"No pixel is of {', '.join(absent)}: another class fits better everywhere, or its patches are too small."]
