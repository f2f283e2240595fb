import pytest

from rsseg.model.colors import color_of_name


@pytest.mark.parametrize("cover", ["water", "forest", "urban", "crop", "rừng"])
@pytest.mark.parametrize("form", ["Non-{}", "non{}", "Non {}", "not_{}", "No {}", "Không có {}", "Other (not {})"])
def test_what_a_class_is_not_does_not_colour_it(cover, form):
    assert color_of_name(form.format(cover)) == color_of_name("Non-forest") != color_of_name(cover)


@pytest.mark.parametrize(
    ("name", "cover"),
    [
        ("Non-irrigated arable land", "crop"),
        ("Non-forest wetland", "wetland"),
        ("Forest, not plantation", "forest"),
        ("Northern lakes", "water"),
    ],
)
def test_the_rest_of_a_name_still_does(name, cover):
    assert color_of_name(name) == color_of_name(cover)
